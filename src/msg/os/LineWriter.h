#pragma once

#include <atomic>
#include <cstddef>
#include <string_view>

namespace msgr {

/// Writes lines to a descriptor that other processes may share, and never waits for its reader. If
/// a pipe, socket or terminal has no room, the line is dropped, and the next line is preceded by
/// the number dropped. It changes no flag of the descriptor, and raises no signal. Thread-safe.
class LineWriter {
 public:
  explicit constexpr LineWriter(int descriptor) : descriptor_(descriptor) {}

  /// `line` ends with a newline.
  void write(std::string_view line);

 private:
  // These return how many bytes were taken.
  size_t write_without_waiting(std::string_view text);
  size_t write_while_ready(std::string_view text, size_t piece_bytes);

  const int descriptor_;
  std::atomic<size_t> dropped_ = 0;
  std::atomic<bool> within_line_ = false;  // The last write was cut short.
  std::atomic<bool> polling_ = false;
};

}  // namespace msgr
