#include "msg/async/rdma/memory/SlotPool.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "msg/async/rdma/memory/Pages.h"
#include "msg/os/Assert.h"

namespace msgr::rdma {
namespace {

constexpr size_t kMinChunkSlots = 16;
/// A pool doubles while its chunks are smaller than this, and later grows by a sixteenth, since
/// what it holds beyond its need is pinned too.
constexpr size_t kDoublingBytes = size_t{512} << 10U;
constexpr size_t kGrowthDivisor = 16;
/// Bounds how long a worker can wait for one chunk.
constexpr size_t kMaxChunkBytes = size_t{4} << 20U;
constexpr size_t kHugePageBytes = size_t{2} << 20U;

size_t bounded_chunk(size_t slots, size_t slot_bytes) {
  return std::max(kMinChunkSlots, std::min(slots, kMaxChunkBytes / slot_bytes));
}

/// How much a pool of `slots` grows by, unless more has been asked for.
size_t growth_step(size_t slots, size_t slot_bytes) {
  const size_t doubling = std::min(slots, kDoublingBytes / slot_bytes);
  return bounded_chunk(std::max(doubling, slots / kGrowthDivisor), slot_bytes);
}

}  // namespace

struct SlotPool::Chunk {
  Buffer memory;
  std::unique_ptr<Region> region;
  std::vector<Slot> slots;
  std::vector<Slot*> free;

  bool is_idle() const { return free.size() == slots.size(); }
};

/// The making of one chunk, by whichever thread comes to it first.
class SlotPool::Growth {
 public:
  struct Size {
    size_t bytes;
    bool huge;
  };

  /// `sizes` are tried in turn.
  Growth(PinnedMemory& memory, std::shared_ptr<Device> device, std::vector<Size> sizes)
      : memory_(memory), device_(std::move(device)), sizes_(std::move(sizes)) {}

  void run() {
    const std::lock_guard lock(mutex_);
    for (const Size& size : std::exchange(sizes_, {})) {
      error_ = pin(size);
      if (error_.code() != Errc::no_resources) {
        break;
      }
    }
  }

  Result<std::unique_ptr<Chunk>> finish() {
    run();
    if (error_) {
      return error_;
    }
    return std::move(chunk_);
  }

 private:
  Error pin(const Size& size) {
    Buffer pages = map_pages(size.bytes, size.huge);
    if (pages.empty()) {
      return {Errc::no_resources, "there is no memory for more RDMA buffers"};
    }
    prefer_numa_node(pages.bytes(), device_->numa_node());
    Result<std::unique_ptr<Region>> region = memory_.pin_pool(device_, pages.bytes());
    if (!region) {
      return region.error();
    }
    chunk_ = std::make_unique<Chunk>();
    chunk_->memory = std::move(pages);
    chunk_->region = *std::move(region);
    return {};
  }

  PinnedMemory& memory_;
  const std::shared_ptr<Device> device_;
  std::mutex mutex_;
  std::vector<Size> sizes_;
  std::unique_ptr<Chunk> chunk_;
  Error error_;
};

SlotPool::SlotPool(PinnedMemory& memory, std::shared_ptr<Device> device,
                   const RdmaSettings& settings, size_t max_slots)
    : memory_(memory),
      device_(std::move(device)),
      commands_(*device_, *memory.current_worker()),
      slot_bytes_(settings.buffer_bytes),
      max_slots_(max_slots),
      huge_pages_(settings.huge_pages) {}

SlotPool::~SlotPool() {
  if (growth_ || !chunks_.empty()) {
    commands_.discard(std::pair(std::move(growth_), std::move(chunks_)));
  }
}

/// The capacity that keeps the pool ahead of `slots` in use. Both growing and trimming go by it.
size_t SlotPool::with_headroom(size_t slots) const {
  return std::min(slots + growth_step(slots, slot_bytes_) / 2, max_slots_);
}

std::shared_ptr<SlotPool::Growth> SlotPool::plan_growth(size_t slots) const {
  const size_t room = max_slots_ - capacity_;
  const size_t wanted =
      std::max(growth_step(capacity_, slot_bytes_), with_headroom(slots) - capacity_);
  const size_t bytes = std::min(bounded_chunk(wanted, slot_bytes_), room) * slot_bytes_;
  std::vector<Growth::Size> sizes;
  const size_t huge_bytes = std::max(bytes / kHugePageBytes, size_t{1}) * kHugePageBytes;
  if (huge_pages_ && huge_bytes / slot_bytes_ <= room) {
    sizes.push_back({huge_bytes, true});
  }
  sizes.push_back({bytes, false});
  // Whatever else the process locks may have left less than the plan counts on.
  if (bytes > kMinChunkSlots * slot_bytes_) {
    sizes.push_back({kMinChunkSlots * slot_bytes_, false});
  }
  return std::make_shared<Growth>(memory_, device_, std::move(sizes));
}

void SlotPool::grow_in_background(size_t slots) {
  if (capacity_ >= with_headroom(slots) || growth_ || growth_failure_) {
    return;
  }
  growth_ = plan_growth(slots);
  commands_.run(
      [growth = growth_] {
        growth->run();
        return std::weak_ptr(growth);
      },
      [this](const std::weak_ptr<Growth>& growth) {
        if (growth_ && growth_ == growth.lock()) {  // Or reserve() could not wait for this turn.
          finish_growth();
        }
        if (on_growth_) {
          on_growth_();
        }
      });
}

void SlotPool::finish_growth() {
  Result<std::unique_ptr<Chunk>> made = std::exchange(growth_, nullptr)->finish();
  growth_failure_ = made.error();
  if (!made) {
    return;
  }
  std::unique_ptr<Chunk> chunk = *std::move(made);
  const size_t index =
      std::ranges::find(chunks_, nullptr, &std::unique_ptr<Chunk>::get) - chunks_.begin();
  chunk->slots.resize(chunk->memory.size() / slot_bytes_);
  for (Slot& slot : chunk->slots) {
    slot = {chunk->memory.data() + chunk->free.size() * slot_bytes_, chunk->region->get(), index};
    chunk->free.push_back(&slot);
  }
  capacity_ += chunk->slots.size();
  first_free_ = std::min(first_free_, index);
  chunks_.resize(std::max(chunks_.size(), index + 1));
  chunks_[index] = std::move(chunk);
}

Error SlotPool::reserve(size_t slots) {
  if (in_use_ + slots > max_slots_) {
    return {Errc::over_limit, "every RDMA buffer is in use; raise ms_async_rdma_receive_buffers"};
  }
  while (capacity_ < in_use_ + slots) {
    if (!growth_) {
      growth_ = plan_growth(in_use_ + slots);
    }
    finish_growth();
    if (growth_failure_) {
      memory_.report_pool_shortage(growth_failure_);
      return growth_failure_;
    }
  }
  return {};
}

bool SlotPool::try_reserve(size_t slots) {
  if (capacity_ >= in_use_ + slots) {
    return true;
  }
  if (growth_failure_) {
    memory_.report_pool_shortage(growth_failure_);
  } else if (in_use_ + slots <= max_slots_) {
    grow_in_background(in_use_ + slots);
    peak_in_use_ = std::max(peak_in_use_, in_use_ + slots);  // The caller will ask again.
  }
  return false;
}

Slot* SlotPool::acquire() {
  MSGR_ASSERT(in_use_ < capacity_);
  while (!chunks_[first_free_] || chunks_[first_free_]->free.empty()) {
    ++first_free_;
  }
  std::vector<Slot*>& free = chunks_[first_free_]->free;
  Slot* slot = free.back();
  free.pop_back();
  peak_in_use_ = std::max(peak_in_use_, ++in_use_);
  // There is no need to work out the headroom while half of the pool is free.
  if (in_use_ > capacity_ / 2) {
    grow_in_background(in_use_);
  }
  return slot;
}

void SlotPool::release(Slot* slot) {
  chunks_[slot->chunk]->free.push_back(slot);
  first_free_ = std::min(first_free_, slot->chunk);
  --in_use_;
}

void SlotPool::trim() {
  for (size_t index = chunks_.size(); index-- > 1;) {
    std::unique_ptr<Chunk>& chunk = chunks_[index];
    if (!chunk || !chunk->is_idle()) {
      continue;
    }
    if (capacity_ - chunk->slots.size() < with_headroom(peak_in_use_)) {
      break;  // The load uses earlier chunks before this one, so they are needed too.
    }
    capacity_ -= chunk->slots.size();
    commands_.discard(std::move(chunk));
  }
  peak_in_use_ = in_use_;
  growth_failure_ = {};
}

bool SlotPool::could_shrink_to(size_t slots) const {
  size_t earlier_slots = 0;
  for (const std::unique_ptr<Chunk>& chunk : chunks_) {
    if (chunk && !chunk->is_idle() && earlier_slots >= std::max<size_t>(slots, 1)) {
      return true;
    }
    earlier_slots += chunk ? chunk->slots.size() : 0;
  }
  return false;
}

}  // namespace msgr::rdma
