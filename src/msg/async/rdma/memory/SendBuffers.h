#pragma once

#include <algorithm>
#include <deque>

#include "msg/async/rdma/memory/SlotPool.h"

namespace msgr::rdma {

/// A worker's send buffers. When they run out, connections get them in the order that they asked.
class SendBuffers {
 public:
  class Requester {
   public:
    virtual ~Requester() = default;
    virtual void on_slot(Slot* slot) = 0;
  };

  explicit SendBuffers(SlotPool& pool) : pool_(pool) {
    pool_.on_growth([this] { serve_line(); });
  }
  SendBuffers(const SendBuffers&) = delete;
  SendBuffers& operator=(const SendBuffers&) = delete;

  /// If it returns null, `requester` has joined the line, and gets a slot through on_slot().
  Slot* take(Requester& requester) {
    if (line_.empty() && pool_.try_reserve(1)) {
      return pool_.acquire();
    }
    line_.push_back(&requester);
    return nullptr;
  }

  void give_back(Slot* slot) {
    if (line_.empty()) {
      pool_.release(slot);
      return;
    }
    Requester* next = line_.front();
    line_.pop_front();
    next->on_slot(slot);
  }

  void leave_line(Requester& requester) { std::erase(line_, &requester); }

  /// Trims the pool, or lets it try to grow again.
  void tick() {
    pool_.trim();
    serve_line();
  }

 private:
  void serve_line() {
    while (!line_.empty() && pool_.try_reserve(1)) {
      give_back(pool_.acquire());
    }
  }

  SlotPool& pool_;
  std::deque<Requester*> line_;
};

}  // namespace msgr::rdma
