#pragma once

#include <memory>
#include <vector>

#include "msg/async/rdma/device/SlowCommands.h"
#include "msg/async/rdma/memory/PinnedMemory.h"

namespace msgr::rdma {

/// One send or receive buffer.
struct Slot {
  std::byte* data = nullptr;
  ibv_mr* region = nullptr;
  size_t chunk = 0;
};

/// Slots of one size, for the worker that makes the pool. The device's thread pins them a chunk at
/// a time, before they run out, and the chunks grow with the pool. The earliest ones are used
/// first, so that the later ones fall idle and can be freed.
class SlotPool {
 public:
  SlotPool(PinnedMemory& memory, std::shared_ptr<Device> device, const RdmaSettings& settings,
           size_t max_slots);
  SlotPool(const SlotPool&) = delete;
  SlotPool& operator=(const SlotPool&) = delete;
  ~SlotPool();

  /// Makes that many slots free. If the pool has not grown in time, the worker waits for it.
  Error reserve(size_t slots);
  /// For a caller that can do without: it never waits. If it returns false, the pool starts to
  /// grow, but after a failure only once trim() has been called.
  bool try_reserve(size_t slots);
  /// `task` is called, in a turn of its own, after the pool has grown in the background.
  void on_growth(Task task) { on_growth_ = std::move(task); }
  /// Only after a reservation or a release().
  Slot* acquire();
  void release(Slot* slot);

  /// Frees the chunks that have not been needed since the last call. The first is always kept.
  void trim();

  size_t slot_bytes() const { return slot_bytes_; }
  size_t max_slots() const { return max_slots_; }
  /// Whether a chunk would fall idle if no more than `slots` were in use, packed together.
  bool could_shrink_to(size_t slots) const;

 private:
  struct Chunk;
  class Growth;

  size_t with_headroom(size_t slots) const;
  std::shared_ptr<Growth> plan_growth(size_t slots) const;
  void grow_in_background(size_t slots);
  void finish_growth();

  PinnedMemory& memory_;
  std::shared_ptr<Device> device_;
  SlowCommands commands_;
  size_t slot_bytes_;
  size_t max_slots_;
  bool huge_pages_;
  std::vector<std::unique_ptr<Chunk>> chunks_;  // With gaps where some were freed.
  size_t first_free_ = 0;                       // No earlier chunk has a free slot.
  size_t capacity_ = 0;
  size_t in_use_ = 0;
  size_t peak_in_use_ = 0;
  std::shared_ptr<Growth> growth_;  // Null unless a chunk is on its way.
  Error growth_failure_;
  Task on_growth_;
};

}  // namespace msgr::rdma
