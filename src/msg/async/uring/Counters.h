#pragma once

#include <atomic>
#include <cstdint>

namespace msgr::uring {

/// One worker adds to it, and any thread reads it.
class Counter {
 public:
  void add(uint64_t amount) { value_.store(get() + amount, std::memory_order_relaxed); }
  uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

/// One worker's figures. UringContext::stats() describes them.
struct alignas(64) Counters {
  Counter submissions;
  Counter operations;
  Counter multishot_bytes;
  Counter buffer_shortages;
  Counter zero_copy_bytes;
  Counter quarantined_bytes;
};

}  // namespace msgr::uring
