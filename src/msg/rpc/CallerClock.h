#pragma once

#include <atomic>
#include <limits>

#include "msg/rpc/Alarm.h"
#include "msg/rpc/RpcWire.h"

namespace msgr::detail {

/// Turns a request's time left into a deadline on our clock, less the time that it has spent in
/// queues, in socket buffers and in replay. The clocks need not agree: a request's delay is how
/// much longer it took than the session's quickest.
///
/// The quickest is slowly forgotten, so that a caller's slow clock never passes for delay. Thus the
/// deadline errs only on the late side, unless the caller's clock has stood still. Then a request
/// may be turned away as expired, and its caller, who knows better, resets the estimate.
///
/// Thread-safe. A race at worst loses one sample.
class CallerClock {
 public:
  /// It forgets by `now`, since requests need not come here in the order of their arrival.
  TimePoint deadline_of(const wire::RequestHead& head, TimePoint received_at, TimePoint now) {
    const Duration time_left(static_cast<int64_t>(head.time_left));
    const Duration delay = delay_of(head.sent_at, received_at.time_since_epoch().count(),
                                    now.time_since_epoch().count());
    return time_left == Duration::max()
               ? TimePoint::max()
               : time_after(received_at, time_left) - std::min(delay, time_left);
  }

  void reset() { quickest_.store(kNone, std::memory_order_relaxed); }

 private:
  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  /// One part in this many of the time that passes.
  static constexpr int64_t kForgetting = 128;

  Duration delay_of(uint64_t sent_at, int64_t received_at, int64_t now) {
    if (sent_at == 0) {
      reset();
      return {};
    }
    // Unsigned, since the peer chooses `sent_at`.
    const auto transit =
        static_cast<int64_t>(static_cast<uint64_t>(received_at - now / kForgetting) - sent_at);
    const int64_t quickest = quickest_.load(std::memory_order_relaxed);
    if (transit <= quickest) {
      quickest_.store(transit, std::memory_order_relaxed);
      return {};
    }
    return Duration(std::min<uint64_t>(
        static_cast<uint64_t>(transit) - static_cast<uint64_t>(quickest), kNone));
  }

  std::atomic<int64_t> quickest_ = kNone;
};

}  // namespace msgr::detail
