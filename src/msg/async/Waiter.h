#pragma once

#include <memory>

namespace msgr {

/// Something that a limit has turned away.
class Waiter {
 public:
  virtual ~Waiter() = default;
  /// Any thread, with no lock held: there may be room now, so try again soon.
  virtual void wake() = 0;
};

inline void wake(const std::weak_ptr<Waiter>& waiter) {
  if (const std::shared_ptr<Waiter> alive = waiter.lock()) {
    alive->wake();
  }
}

inline bool same_waiter(const std::weak_ptr<Waiter>& one, const std::weak_ptr<Waiter>& other) {
  return !one.owner_before(other) && !other.owner_before(one);
}

}  // namespace msgr
