#pragma once

#include <algorithm>
#include <cstdint>

#include "msg/Time.h"

namespace msgr {

/// Chooses a socket's TCP_NOTSENT_LOWAT. Bytes that wait unsent in the kernel delay every later
/// message, whatever its priority. Too few of them leave a fast link idle while the worker wakes.
/// So the limit is kept to at most what the link carries in about two milliseconds.
class UnsentLimit {
 public:
  /// 0 leaves the limit to the kernel.
  explicit UnsentLimit(int least_bytes) : least_bytes_(least_bytes), bytes_(least_bytes) {}

  int bytes() const { return bytes_; }

  /// `wait` is how long a full socket took to become writable, which it does when half of the limit
  /// has been sent. Returns whether the limit has changed.
  bool on_drained(Duration wait) {
    constexpr Duration kLongestWait = std::chrono::milliseconds(1);
    constexpr int64_t kMostBytes = int64_t{4} << 20U;
    int64_t wanted = bytes_;
    if (wait < kLongestWait / 4) {
      wanted *= 2;
    } else if (wait > kLongestWait) {
      wanted = wanted * kLongestWait.count() / wait.count() / 2;
    }
    const int before = bytes_;
    bytes_ = std::max(least_bytes_, static_cast<int>(std::min(wanted, kMostBytes)));
    return bytes_ != before;
  }

 private:
  const int least_bytes_;
  int bytes_;
};

}  // namespace msgr
