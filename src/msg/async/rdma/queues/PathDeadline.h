#pragma once

#include <algorithm>
#include <cstdint>

#include "msg/async/rdma/device/Verbs.h"

namespace msgr::rdma {

/// Decides when a send queue has waited too long for a completion, with no I/O and no clock. Not
/// every device does so in time: irdma ignores the ACK timeout, and iWARP has TCP's own.
///
/// Time is counted in checks, so however long this process is frozen, it counts as one interval.
class PathDeadline {
 public:
  /// A request gets the time that it would need at this rate, on top of the deadline.
  static constexpr uint64_t kSlowestBytesPerSecond = uint64_t{128} << 10U;

  /// The deadline is twice what the retries take, so that a device that does count them goes first.
  explicit PathDeadline(uint8_t ack_timeout)
      : deadline_(std::max<Duration>(
            std::chrono::nanoseconds(int64_t{4096} << ack_timeout) * (kRetries + 1) * 2,
            kShortest)) {}

  /// The time between two calls of check().
  Duration interval() const { return deadline_ / kChecksPerDeadline; }

  /// Returns how long `oldest` has been the oldest request that is not known to be done.
  Duration check(uint64_t oldest) {
    stalled_ = oldest == oldest_ ? stalled_ + interval() : Duration();
    oldest_ = oldest;
    return stalled_;
  }
  /// A request has been posted to an empty queue.
  void restart(uint64_t oldest) {
    oldest_ = oldest;
    stalled_ = {};
  }

  /// `bytes` must cross the path before the next completion can come.
  bool has_passed(uint64_t bytes) const {
    return stalled_ >= deadline_ + std::chrono::milliseconds(bytes * 1000 / kSlowestBytesPerSecond);
  }

 private:
  static constexpr Duration kShortest = std::chrono::milliseconds(400);
  static constexpr int kChecksPerDeadline = 8;

  Duration deadline_;
  Duration stalled_{};
  uint64_t oldest_ = 0;
};

}  // namespace msgr::rdma
