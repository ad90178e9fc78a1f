#pragma once

#include <memory>

namespace msgr {

/// Something that a limit has turned away.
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

inline bool same_waiter(const std::weak_ptr<RoomWaiter>& one,
                        const std::weak_ptr<RoomWaiter>& other) {
  return !one.owner_before(other) && !other.owner_before(one);
}

}  // namespace msgr
