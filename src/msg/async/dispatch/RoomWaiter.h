#pragma once

#include <memory>

namespace msgr {

/// A connection that waits for room in a throttle, the dispatch queue or the send budget.
class RoomWaiter {
 public:
  virtual ~RoomWaiter() = default;
  /// Any thread, with no lock held: there may be room now, so try again soon.
  virtual void wake() = 0;
};

inline void wake(const std::weak_ptr<RoomWaiter>& waiter) {
  if (const std::shared_ptr<RoomWaiter> alive = waiter.lock()) {
    alive->wake();
  }
}

}  // namespace msgr
