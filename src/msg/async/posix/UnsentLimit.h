#pragma once

#include <algorithm>
#include <cstdint>

#include "msg/Time.h"

namespace msgr {

/// Chooses a socket's TCP_NOTSENT_LOWAT. What waits unsent in the kernel delays every later
/// message, whatever its priority, but too little of it leaves a fast link idle while the worker
/// wakes. So the limit follows the link, at no more than about two milliseconds of it.
class UnsentLimit {
 public:
  /// 0 leaves the limit to the kernel.
  explicit UnsentLimit(int least_bytes) : least_bytes_(least_bytes), bytes_(least_bytes) {}

  int bytes() const { return bytes_; }

  /// A full socket took `wait` to become writable, which it does at half the limit. Returns whether
  /// the limit has changed.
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
