#pragma once

// What lies in a connection's shared memory. docs/shm.md describes it as a wire format. The peer
// can write any of it at any time, so each value is read once, and checked before it is used.

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "msg/Buffer.h"
#include "msg/os/ThreadSanitizer.h"

namespace msgr::shm {

/// Processors fetch cache lines in pairs, so words with different writers lie this far apart.
inline constexpr size_t kApartBytes = 128;

/// Of one direction. A *position* counts the ring's bytes since the start, laps included.
struct RingControl {
  /// The reader has finished with everything before this position.
  alignas(kApartBytes) std::atomic<uint64_t> consumed;
  /// Unless 0, the writer clears it after its next record, and rings the doorbell.
  alignas(kApartBytes) std::atomic<uint64_t> reader_asleep;
  /// Unless 0, the reader clears it once `consumed` has reached it, and rings the doorbell.
  alignas(kApartBytes) std::atomic<uint64_t> wake_writer_at;
  /// Where the writer's Beacon lies in its own memory. 0 if it makes no offers.
  alignas(kApartBytes) std::atomic<uint64_t> beacon_address;
  /// Unless 0, the reader has found that it can read the writer's memory.
  std::atomic<uint64_t> takes_offers;
};
static_assert(sizeof(RingControl) == 512 && std::atomic<uint64_t>::is_always_lock_free);

/// The controls of both directions come first, and then the two rings.
inline constexpr size_t kControlsBytes = 4096;

/// Each record begins a cache line, so that polling its header fetches its first bytes too.
inline constexpr size_t kRecordAlignment = 64;

enum class RecordKind : uint32_t {
  none = 0,   ///< Not yet written.
  bytes = 1,  ///< The next bytes of the stream.
  offer = 2,  ///< An Offer.
  wrap = 3,   ///< The next record is at the start of the ring.
  end = 4,    ///< The stream has ended in good order.
};

struct alignas(uint64_t) RecordHeader {
  uint32_t payload_bytes;
  RecordKind kind;
};

/// Where in the writer's own memory the next bytes of the stream are.
struct Offer {
  uint64_t address;
  uint64_t size;
};

constexpr size_t record_bytes(size_t payload_bytes) {
  return (sizeof(RecordHeader) + payload_bytes + kRecordAlignment - 1) & ~(kRecordAlignment - 1);
}

/// Two ends in one process see a record at different addresses, so ThreadSanitizer would not know
/// that a message is sent before it is received.
inline UnseenOrder record_order;

/// One direction of a connection. It owns nothing.
struct Ring {
  size_t offset_of(uint64_t position) const { return position & (bytes.size() - 1); }
  uint64_t next_lap(uint64_t position) const { return (position | (bytes.size() - 1)) + 1; }
  std::byte* at(uint64_t position) const { return bytes.data() + offset_of(position); }
  std::byte* payload_at(uint64_t position) const { return at(position) + sizeof(RecordHeader); }
  std::atomic_ref<RecordHeader> header_at(uint64_t position) const {
    return std::atomic_ref(*reinterpret_cast<RecordHeader*>(at(position)));
  }

  RingControl* control;
  /// Its size is a power of two.
  MutableBytes bytes;
};

}  // namespace msgr::shm
