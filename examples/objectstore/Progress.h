#pragma once

#include <msg/Connection.h>
#include <unistd.h>

#include <iostream>

namespace objectstore {

/// Writes to standard error: one line that changes on a terminal, and else a line for each tenth.
class Progress {
 public:
  /// `total_bytes` is 0 if unknown, as for a pipe.
  Progress(std::string_view label, uint64_t total_bytes)
      : label_(msgr::printable(label)), total_bytes_(total_bytes) {}

  void show(uint64_t bytes) {
    const uint64_t percent = total_bytes_ == 0 ? 0 : 100 * bytes / total_bytes_;
    if (terminal_ || std::exchange(tenths_, percent / 10) != percent / 10) {
      std::cerr << label_ << ": " << bytes << " bytes"
                << (total_bytes_ == 0 ? "" : ", " + std::to_string(percent) + "%")
                << (terminal_ ? '\r' : '\n');
    }
  }

  void finish(uint64_t bytes, const msgr::Connection& connection) const {
    std::cerr << label_ << ": done, " << bytes << " bytes over " << connection.info().stack
              << ", reconnects: " << connection.stats().counters.reconnects << '\n';
  }

 private:
  const std::string label_;
  const uint64_t total_bytes_;
  const bool terminal_ = isatty(STDERR_FILENO) != 0;
  uint64_t tenths_ = 0;
};

}  // namespace objectstore
