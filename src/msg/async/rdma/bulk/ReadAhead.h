#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace msgr::rdma {

/// One connection's share of the memory that its stack posts for bulk data before the user has
/// given it a place. Half of that memory is for small shares, so that a few readers that have
/// stopped cannot hold it all. Of the other half, a connection takes no more than it leaves.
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
    const uint64_t all = stack_bytes_.load(std::memory_order_relaxed) + bytes;
    if (own <= std::min(kLeastBytes, stack_limit_bytes_ / kFewestSmallShares)) {
      return all <= stack_limit_bytes_;
    }
    return own <= limit_bytes_ && all + own <= stack_limit_bytes_ / 2;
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
  static constexpr uint64_t kFewestSmallShares = 4;

  std::atomic<size_t>& stack_bytes_;
  const uint64_t stack_limit_bytes_;
  uint64_t limit_bytes_ = kLeastBytes;
  size_t own_bytes_ = 0;
};

}  // namespace msgr::rdma
