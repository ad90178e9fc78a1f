#pragma once

#include <memory>
#include <vector>

#include "msg/async/rdma/memory/PinnedMemory.h"

namespace msgr::rdma {

/// One send or receive buffer.
struct Slot {
  std::byte* data = nullptr;
  ibv_mr* region = nullptr;
  size_t chunk = 0;
};

/// Slots of one size on one worker, pinned a chunk at a time. The earliest chunks are used first,
/// so that the later ones fall idle and can be freed.
class SlotPool {
 public:
  SlotPool(PinnedMemory& memory, std::shared_ptr<Device> device, const RdmaSettings& settings,
           size_t max_slots);

  /// Grows until that many slots are free.
  Error reserve(size_t slots);
  /// The same for a caller that can do without. After a failure, it grows only after trim().
  bool try_reserve(size_t slots);
  /// Only after a reservation or a release().
  Slot* acquire();
  void release(Slot* slot);

  /// Frees the chunks that have not been needed since the last call. The first is always kept.
  void trim();

  size_t slot_bytes() const { return slot_bytes_; }
  size_t max_slots() const { return max_slots_; }
  /// Whether a chunk could be freed if no more than `slots` were in use, packed together.
  bool could_shrink_to(size_t slots) const;

 private:
  struct Chunk {
    Buffer memory;
    std::unique_ptr<Region> region;
    std::vector<Slot> slots;
    std::vector<Slot*> free;
  };

  Error add_chunk();

  PinnedMemory& memory_;
  std::shared_ptr<Device> device_;
  size_t slot_bytes_;
  size_t max_slots_;
  bool huge_pages_;
  std::vector<std::unique_ptr<Chunk>> chunks_;  // With gaps where some were freed.
  size_t first_free_ = 0;                       // No earlier chunk has a free slot.
  size_t capacity_ = 0;
  size_t in_use_ = 0;
  size_t peak_in_use_ = 0;
  bool growth_failed_ = false;
};

}  // namespace msgr::rdma
