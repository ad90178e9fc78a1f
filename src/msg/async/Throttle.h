#pragma once

#include <cstdint>
#include <list>
#include <mutex>

#include "msg/async/Waiter.h"

namespace msgr {

/// Limits the bytes and the number of messages held, and admits waiters first come, first served.
/// A message over the byte limit is admitted when nothing else is held. Thread-safe.
class Throttle {
 public:
  /// 0 is no limit.
  Throttle(uint64_t max_bytes, uint64_t max_messages)
      : max_bytes_(max_bytes), max_messages_(max_messages) {}

  /// Takes one message's worth. If it cannot, `waiter` joins the line and is woken in its turn;
  /// it must then try again or leave().
  bool try_take(uint64_t bytes, const std::weak_ptr<Waiter>& waiter);
  void leave(const std::weak_ptr<Waiter>& waiter);
  void give_back(uint64_t bytes);

 private:
  struct Place {
    std::weak_ptr<Waiter> waiter;
    uint64_t bytes;
  };

  bool fits(uint64_t bytes) const;
  void wake_first(std::unique_lock<std::mutex> lock);

  const uint64_t max_bytes_;
  const uint64_t max_messages_;
  std::mutex mutex_;
  uint64_t bytes_ = 0;
  uint64_t messages_ = 0;
  std::list<Place> line_;
};

}  // namespace msgr
