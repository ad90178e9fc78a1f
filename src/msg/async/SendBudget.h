#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "msg/async/Waiter.h"

namespace msgr {

/// The bytes in a send queue, against its limit. An empty queue admits any size. Thread-safe.
class ByteLimit {
 public:
  explicit ByteLimit(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  uint64_t bytes() const { return bytes_.load(); }
  bool has_room(uint64_t wanted) const { return fits(bytes(), wanted); }

  bool try_take(uint64_t wanted) {
    uint64_t held = bytes_.load(std::memory_order_relaxed);
    while (fits(held, wanted)) {
      if (bytes_.compare_exchange_weak(held, held + wanted)) {
        return true;
      }
    }
    return false;
  }
  void give_back(uint64_t bytes) { bytes_.fetch_sub(bytes); }

 private:
  bool fits(uint64_t held, uint64_t wanted) const {
    return held == 0 || held + wanted <= max_bytes_;
  }

  const uint64_t max_bytes_;
  std::atomic<uint64_t> bytes_ = 0;
};

/// The limit on all of a messenger's send queues, and who waits for room in it. Thread-safe.
class SendBudget {
 public:
  explicit SendBudget(uint64_t max_bytes) : limit_(max_bytes) {}

  uint64_t bytes() const { return limit_.bytes(); }
  bool try_take(uint64_t wanted) { return limit_.try_take(wanted); }

  /// If there is no room, `waiter` is woken when there is.
  bool has_room(uint64_t wanted, const std::weak_ptr<Waiter>& waiter) {
    const std::lock_guard lock(mutex_);
    std::erase_if(waiting_, [&](const Wish& wish) {
      return wish.waiter.expired() || same_waiter(wish.waiter, waiter);
    });
    // Raised before the check, so that a give_back() after the check sees it.
    anyone_waiting_ = true;
    if (limit_.has_room(wanted)) {
      return true;
    }
    waiting_.push_back({waiter, wanted});
    return false;
  }

  bool is_awaited_by_other_than(const std::weak_ptr<Waiter>& waiter) {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(waiting_,
                               [&](const Wish& wish) { return !same_waiter(wish.waiter, waiter); });
  }

  void withdraw(const std::weak_ptr<Waiter>& waiter) {
    const std::lock_guard lock(mutex_);
    std::erase_if(waiting_, [&](const Wish& wish) { return same_waiter(wish.waiter, waiter); });
  }

  void give_back(uint64_t bytes) {
    limit_.give_back(bytes);
    if (anyone_waiting_) {
      wake_those_that_fit();
    }
  }

 private:
  struct Wish {
    std::weak_ptr<Waiter> waiter;
    uint64_t bytes;
  };

  void wake_those_that_fit() {
    std::vector<std::weak_ptr<Waiter>> woken;
    {
      const std::lock_guard lock(mutex_);
      std::erase_if(waiting_, [&](const Wish& wish) {
        const bool fits = limit_.has_room(wish.bytes);
        if (fits) {
          woken.push_back(wish.waiter);
        }
        return fits;
      });
      anyone_waiting_ = !waiting_.empty();
    }
    for (const std::weak_ptr<Waiter>& waiter : woken) {
      wake(waiter);
    }
  }

  ByteLimit limit_;
  std::atomic<bool> anyone_waiting_ = false;
  std::mutex mutex_;
  std::vector<Wish> waiting_;
};

}  // namespace msgr
