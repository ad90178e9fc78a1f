#pragma once

#include <cstdint>
#include <mutex>

#include "msg/async/dispatch/WaitLine.h"
#include "msg/async/protocol/Demand.h"

namespace msgr {

/// Limits the bytes and the number of messages held, and admits waiters first come, first served.
/// A message over the byte limit is admitted when nothing else is held. Thread-safe.
class Throttle {
 public:
  /// 0 is no limit.
  Throttle(uint64_t max_bytes, uint64_t max_messages)
      : max_bytes_(max_bytes), max_messages_(max_messages) {}

  /// What is held already counts against the new limits.
  void set_limits(uint64_t max_bytes, uint64_t max_messages);

  /// Takes one message's worth. If it cannot, `waiter` joins the line and is woken in its turn;
  /// it must then try again or leave().
  bool try_take(uint64_t bytes, const std::weak_ptr<RoomWaiter>& waiter);
  void leave(const std::weak_ptr<RoomWaiter>& waiter);
  void give_back(uint64_t bytes);

  protocol::Demand demand() const;

 private:
  bool fits(uint64_t bytes) const;
  void wake_first(std::unique_lock<std::mutex> lock);

  mutable std::mutex mutex_;
  uint64_t max_bytes_;
  uint64_t max_messages_;
  uint64_t bytes_ = 0;
  uint64_t messages_ = 0;
  uint64_t turns_ = 0;
  WaitLine line_;
};

}  // namespace msgr
