#pragma once

#include <algorithm>
#include <deque>

#include "msg/async/rdma/memory/SlotPool.h"

namespace msgr::rdma {

/// A worker's send buffers. When they run out, connections get them in the order that they asked.
class SendBuffers {
 public:
  class Waiter {
   public:
    virtual ~Waiter() = default;
    virtual void on_slot(Slot* slot) = 0;
  };

  explicit SendBuffers(SlotPool& pool) : pool_(pool) {}

  /// If it returns null, `waiter` is in line.
  Slot* take(Waiter& waiter) {
    if (waiters_.empty() && pool_.try_reserve(1)) {
      return pool_.acquire();
    }
    waiters_.push_back(&waiter);
    return nullptr;
  }

  void give_back(Slot* slot) {
    if (waiters_.empty()) {
      pool_.release(slot);
      return;
    }
    Waiter* next = waiters_.front();
    waiters_.pop_front();
    next->on_slot(slot);
  }

  void leave_line(Waiter& waiter) { std::erase(waiters_, &waiter); }

  /// Trims the pool, or lets it try to grow again.
  void tick() {
    pool_.trim();
    while (!waiters_.empty() && pool_.try_reserve(1)) {
      give_back(pool_.acquire());
    }
  }

 private:
  SlotPool& pool_;
  std::deque<Waiter*> waiters_;
};

}  // namespace msgr::rdma
