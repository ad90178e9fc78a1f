#pragma once

// What the library knows of the C library's heap.

#include <atomic>
#include <cstddef>

#include "msg/os/Stripes.h"

namespace msgr {

/// What an allocation of `size` really takes: one word more, rounded up to two words.
constexpr size_t heap_bytes(size_t size) { return (size + 8 + 15) & ~size_t{15}; }

/// Adds up what messages and buffers have given back to the heap, which tells housekeeping when
/// there is memory to return to the system. Like the heap, it belongs to the whole process.
class FreedBytes {
 public:
  static void add(size_t bytes) {
    unreported_ += bytes;
    if (unreported_ >= kReportBytes) {
      totals_.own().fetch_add(unreported_, std::memory_order_relaxed);
      unreported_ = 0;
    }
  }
  /// The sum since the last call.
  static size_t take() {
    size_t sum = 0;
    totals_.for_each([&sum](std::atomic<size_t>& total) { sum += total.exchange(0); });
    return sum;
  }

 private:
  static constexpr size_t kReportBytes = size_t{256} << 10U;

  static inline thread_local size_t unreported_ = 0;
  static inline Striped<std::atomic<size_t>> totals_;
};

}  // namespace msgr
