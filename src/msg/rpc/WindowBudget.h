#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace msgr::detail {

/// The limit on the windows of all the streams that one Rpc reads. Thread-safe.
class WindowBudget {
 public:
  /// What a stream gets however many others there are, and whatever frozen ones hold.
  static constexpr uint64_t kFloorBytes = 64 << 10;

  explicit WindowBudget(uint64_t bytes) : limit_(bytes) {}

  /// One stream's part. The budget must outlive it.
  class Share {
   public:
    explicit Share(WindowBudget& budget) : budget_(budget) { ++budget_.shares_; }
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() {
      budget_.taken_ -= held_;
      --budget_.shares_;
    }

    /// Returns how much of `wanted` the window may be from now on. `granted` is the room that the
    /// writer has been given already, which stays counted until it has been used.
    uint64_t adjust(uint64_t wanted, uint64_t granted) {
      const uint64_t limit = budget_.limit_;
      const uint64_t equal_part = limit / budget_.shares_.load(std::memory_order_relaxed);
      uint64_t taken = budget_.taken_.load(std::memory_order_relaxed);
      while (true) {
        const uint64_t others = taken - held_;
        const uint64_t free = limit - std::min(others, limit);
        const uint64_t window = std::min(wanted, std::max(kFloorBytes, std::min(equal_part, free)));
        const uint64_t held = std::max(window, granted);
        // A steady stream writes nothing that workers share.
        if (held == held_ || budget_.taken_.compare_exchange_weak(taken, others + held)) {
          held_ = held;
          return window;
        }
      }
    }

   private:
    WindowBudget& budget_;
    uint64_t held_ = 0;
  };

 private:
  const uint64_t limit_;
  std::atomic<uint64_t> taken_ = 0;
  std::atomic<uint64_t> shares_ = 0;
};

}  // namespace msgr::detail
