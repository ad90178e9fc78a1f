#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace msgr::rdma {

/// One connection's share of the memory that its stack posts for bulk data before the user has
/// given it a place. A connection takes no more than it leaves for the others.
class ReadAhead {
 public:
  /// What a connection may use whatever its throttles, and before its peer is known.
  static constexpr uint64_t kLeastBytes = uint64_t{512} << 10U;

  /// `stack_bytes` counts what all connections hold.
  ReadAhead(std::atomic<size_t>& stack_bytes, uint64_t stack_limit_bytes)
      : stack_bytes_(stack_bytes), stack_limit_bytes_(stack_limit_bytes) {}
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead() { give_back(own_bytes_); }

  void set_limit(uint64_t bytes) { limit_bytes_ = std::max(bytes, kLeastBytes); }

  bool allows(size_t bytes) const {
    const uint64_t own = own_bytes_ + bytes;
    return own <= limit_bytes_ &&
           stack_bytes_.load(std::memory_order_relaxed) + bytes + own <= stack_limit_bytes_;
  }
  void take(size_t bytes) {
    own_bytes_ += bytes;
    stack_bytes_.fetch_add(bytes, std::memory_order_relaxed);
  }
  void give_back(size_t bytes) {
    if (bytes > 0) {
      own_bytes_ -= bytes;
      stack_bytes_.fetch_sub(bytes, std::memory_order_relaxed);
    }
  }

 private:
  std::atomic<size_t>& stack_bytes_;
  const uint64_t stack_limit_bytes_;
  uint64_t limit_bytes_ = kLeastBytes;
  size_t own_bytes_ = 0;
};

}  // namespace msgr::rdma
