#include "msg/async/rdma/memory/SlotPool.h"

#include <algorithm>

#include "msg/os/Assert.h"

namespace msgr::rdma {
namespace {

constexpr size_t kChunkSlots = 16;
constexpr size_t kHugePageBytes = size_t{2} << 20U;

}  // namespace

SlotPool::SlotPool(PinnedMemory& memory, std::shared_ptr<Device> device,
                   const RdmaSettings& settings, size_t max_slots)
    : memory_(memory),
      device_(std::move(device)),
      slot_bytes_(settings.buffer_bytes),
      max_slots_(max_slots),
      huge_pages_(settings.huge_pages) {}

Error SlotPool::add_chunk() {
  auto chunk = std::make_unique<Chunk>();
  if (huge_pages_ && max_slots_ - capacity_ >= kHugePageBytes / slot_bytes_) {
    chunk->memory = map_pages(kHugePageBytes, true);
  }
  if (chunk->memory.empty()) {
    chunk->memory = map_pages(std::min(kChunkSlots, max_slots_ - capacity_) * slot_bytes_, false);
  }
  if (chunk->memory.empty()) {
    return {Errc::no_resources, "there is no memory for more RDMA buffers"};
  }
  Result<std::unique_ptr<Region>> region = memory_.pin_pool(device_, chunk->memory.bytes());
  if (!region) {
    return region.error();
  }
  chunk->region = *std::move(region);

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
  return {};
}

Error SlotPool::reserve(size_t slots) {
  if (in_use_ + slots > max_slots_) {
    return {Errc::over_limit, "every RDMA buffer is in use; raise ms_async_rdma_receive_buffers"};
  }
  while (capacity_ < in_use_ + slots) {
    if (Error error = add_chunk()) {
      return error;
    }
  }
  return {};
}

bool SlotPool::try_reserve(size_t slots) {
  if (capacity_ >= in_use_ + slots) {
    return true;
  }
  if (growth_failed_ || in_use_ + slots > max_slots_) {
    return false;
  }
  growth_failed_ = static_cast<bool>(reserve(slots));
  return !growth_failed_;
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
    if (chunk && chunk->free.size() == chunk->slots.size() &&
        capacity_ - chunk->slots.size() >= peak_in_use_) {
      capacity_ -= chunk->slots.size();
      chunk.reset();
    }
  }
  peak_in_use_ = in_use_;
  growth_failed_ = false;
}

bool SlotPool::could_shrink_to(size_t slots) const {
  const auto last = std::find_if(chunks_.rbegin(), chunks_.rend(),
                                 [](const auto& chunk) { return chunk != nullptr; });
  return last != chunks_.rend() && (*last)->free.size() < (*last)->slots.size() &&
         capacity_ - (*last)->slots.size() >= std::max<size_t>(slots, 1);
}

}  // namespace msgr::rdma
