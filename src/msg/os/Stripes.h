#pragma once

#include <array>
#include <cstddef>

namespace msgr {

inline constexpr size_t kCacheLineBytes = 64;

/// Which of the copies in a `Striped` belongs to the calling thread.
class ThreadStripe {
 public:
  /// A pool's workers share stripes only if it has more than 31. All other threads share one.
  static constexpr size_t kCount = 32;

  static void become_worker(size_t index_in_pool) { index_ = 1 + index_in_pool % (kCount - 1); }
  static bool is_worker() { return index_ != 0; }
  static size_t index() { return index_; }

 private:
  static inline thread_local size_t index_ = 0;
};

/// A `T` for each worker, on a cache line of its own, so that workers do not slow each other down.
/// Other threads may touch it too, so `T` must still be thread-safe.
template <typename T>
class Striped {
 public:
  T& own() { return stripes_[ThreadStripe::index()].value; }
  void for_each(const auto& visit) {
    for (Stripe& stripe : stripes_) {
      visit(stripe.value);
    }
  }
  void for_each(const auto& visit) const {
    for (const Stripe& stripe : stripes_) {
      visit(stripe.value);
    }
  }

 private:
  struct alignas(kCacheLineBytes) Stripe {
    T value{};
  };

  std::array<Stripe, ThreadStripe::kCount> stripes_;
};

}  // namespace msgr
