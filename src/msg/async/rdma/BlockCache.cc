#include "msg/async/rdma/BlockCache.h"

#include <algorithm>
#include <bit>
#include <new>

#include "msg/BufferAccess.h"
#include "msg/async/memory/Pages.h"

namespace msgr::rdma {

struct BlockCache::Block : detail::Storage {
  explicit Block(size_t capacity) : memory(allocate_pages(capacity)) {
    registration = memory.registration();
    destroy = [](Storage* storage) {
      std::unique_ptr<Block> self(static_cast<Block*>(storage));
      if (const std::shared_ptr<BlockCache> cache = self->home.lock()) {
        cache->take_back(std::move(self));
      }
    };
  }

  Buffer memory;
  std::weak_ptr<BlockCache> home;
  uint64_t idle_since = 0;
};

BlockCache::BlockCache() = default;
BlockCache::~BlockCache() = default;

Buffer BlockCache::allocate(size_t size) {
  if (size > PTRDIFF_MAX / 2) {
    throw std::bad_alloc();
  }
  const size_t grain = std::max(kPageBytes, std::bit_floor(size) / 4);
  const size_t capacity = (size + grain - 1) / grain * grain;
  std::unique_ptr<Block> block;
  {
    const std::lock_guard lock(mutex_);
    if (Blocks& blocks = idle_[capacity]; !blocks.empty()) {
      block = std::move(blocks.back());
      blocks.pop_back();
      idle_bytes_ -= capacity;
    }
  }
  if (!block) {
    block = std::make_unique<Block>(capacity);
    block->home = weak_from_this();
  }
  block->references.store(1, std::memory_order_relaxed);
  const MutableBytes bytes = block->memory.bytes().first(size);
  return BufferAccess::adopt(block.release(), bytes);
}

void BlockCache::take_back(std::unique_ptr<Block> block) {
  Blocks evicted;
  const std::lock_guard lock(mutex_);
  const size_t capacity = block->memory.size();
  if (capacity > idle_limit_bytes_) {
    evicted.push_back(std::move(block));
    return;
  }
  if (idle_bytes_ + capacity > idle_limit_bytes_) {
    evicted = remove_idle_before(UINT64_MAX);
  }
  block->idle_since = epoch_;
  idle_bytes_ += capacity;
  idle_[capacity].push_back(std::move(block));
}

BlockCache::Blocks BlockCache::remove_idle_before(uint64_t epoch) {
  Blocks removed;
  for (auto& [capacity, blocks] : idle_) {
    const auto end = std::ranges::lower_bound(blocks, epoch, {}, &Block::idle_since);
    idle_bytes_ -= capacity * (end - blocks.begin());
    std::move(blocks.begin(), end, std::back_inserter(removed));
    blocks.erase(blocks.begin(), end);
  }
  return removed;
}

void BlockCache::age() {
  Blocks evicted;
  const std::lock_guard lock(mutex_);
  evicted = remove_idle_before(epoch_++ - 1);
}

bool BlockCache::clear() {
  Blocks evicted;
  const std::lock_guard lock(mutex_);
  evicted = remove_idle_before(UINT64_MAX);
  return !evicted.empty();
}

void BlockCache::set_idle_limit(size_t bytes) {
  const std::lock_guard lock(mutex_);
  idle_limit_bytes_ = bytes;
}

}  // namespace msgr::rdma
