#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "msg/os/Stripes.h"

namespace msgr {

/// An amount of what a limit counts.
struct Room {
  uint64_t bytes = 0;
  uint64_t messages = 0;
};

/// Room that workers take from a shared limit ahead of need, so that a message touches only its own
/// worker's cache line. The limit counts leased room as held. Before it refuses anything, it calls
/// all leases back, so they never cost anyone room.
///
/// Thread-safe, except that the limit calls renew() and recall() under its own lock.
class Leases {
 public:
  /// The size of a lease on `limit`, in which 0 is no limit.
  static constexpr Room size_for(Room limit) {
    const auto share = [](uint64_t total, uint64_t most) {
      return total == 0 ? most : std::min(total / kLeasesInLimit, most);
    };
    return {share(limit.bytes, kLargest.bytes), share(limit.messages, kLargest.messages)};
  }

  /// Returns false if the caller's lease is too small.
  bool take(Room wanted) {
    std::atomic<uint64_t>& lease = leases_.own();
    uint64_t word = lease.load(std::memory_order_relaxed);
    while (covers(unpack(word), wanted)) {
      if (lease.compare_exchange_weak(word, word - pack(wanted), std::memory_order_relaxed)) {
        return true;
      }
    }
    return false;
  }

  /// Returns the room that the lease does not keep, which the caller gives back to the limit.
  Room give_back(Room freed) {
    std::atomic<uint64_t>& lease = leases_.own();
    const Room size = unpack(size_.load(std::memory_order_relaxed));
    uint64_t word = lease.load(std::memory_order_relaxed);
    while ((word & kOpen) != 0) {
      const Room all{unpack(word).bytes + freed.bytes, unpack(word).messages + freed.messages};
      const Room kept =
          covers({2 * size.bytes, 2 * size.messages}, all)
              ? all
              : Room{std::min(all.bytes, size.bytes), std::min(all.messages, size.messages)};
      if (lease.compare_exchange_weak(word, kOpen | pack(kept), std::memory_order_relaxed)) {
        return {all.bytes - kept.bytes, all.messages - kept.messages};
      }
    }
    return freed;
  }

  /// Tops the caller's lease up to `size`, and returns what that adds.
  Room renew(Room size) {
    if (!is_open()) {
      size_ = pack(size);
      leases_.for_each([](std::atomic<uint64_t>& lease) { lease = kOpen; });
    }
    const Room left = unpack(leases_.own().exchange(kOpen));
    const Room now{std::max(left.bytes, size.bytes), std::max(left.messages, size.messages)};
    leases_.own() += pack(now);
    return {now.bytes - left.bytes, now.messages - left.messages};
  }

  /// Ends every lease until the next renew(), and returns their unused room.
  Room recall() {
    Room unused;
    if (is_open()) {
      leases_.for_each([&unused](std::atomic<uint64_t>& lease) { add(unused, lease.exchange(0)); });
      size_ = 0;
    }
    return unused;
  }

  bool is_open() const { return size_.load() != 0; }
  Room unused() const {
    Room unused;
    leases_.for_each([&unused](const std::atomic<uint64_t>& lease) { add(unused, lease.load()); });
    return unused;
  }

  static constexpr bool covers(Room room, Room wanted) {
    return wanted.bytes <= room.bytes && wanted.messages <= room.messages;
  }

 private:
  static constexpr uint64_t kLeasesInLimit = 64;
  static constexpr Room kLargest{uint64_t{8} << 20U, 1024};

  // One word holds the bytes, the messages above them, and whether the lease is open.
  static constexpr uint64_t kOpen = uint64_t{1} << 63U;
  static constexpr uint64_t pack(Room room) { return room.messages << 32U | room.bytes; }
  static constexpr Room unpack(uint64_t word) {
    return {word & UINT32_MAX, (word & ~kOpen) >> 32U};
  }
  static void add(Room& total, uint64_t word) {
    total = {total.bytes + unpack(word).bytes, total.messages + unpack(word).messages};
  }

  std::atomic<uint64_t> size_ = 0;  // Packed; 0 while the leases are called back.
  Striped<std::atomic<uint64_t>> leases_;
};

}  // namespace msgr
