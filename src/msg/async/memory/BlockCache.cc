#include "msg/async/memory/BlockCache.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <memory>
#include <new>

#include "msg/async/Registration.h"
#include "msg/internal/BufferAccess.h"
#include "msg/os/Heap.h"
#include "msg/os/MemoryLimit.h"
#include "msg/os/PageAdvice.h"

namespace msgr {
namespace {

/// A page goes to aligning a block, and its records take the rest.
constexpr size_t kBlockOverheadBytes = kPageBytes + 384;

/// Four sizes for each doubling, so that at most a fifth of a block is wasted.
constexpr size_t size_step(size_t size) { return std::max(kPageBytes, std::bit_ceil(size) / 8); }

constexpr size_t size_class_of(size_t capacity) {
  const auto shift = static_cast<unsigned>(std::countr_zero(size_step(capacity)));
  return size_t{4} * (shift - std::countr_zero(kPageBytes)) + (capacity >> shift) - 1;
}

/// Empty if there is no room. It does not use `new`, which would spend the reserve on a block. Nor
/// aligned_alloc(): glibc keeps its offcuts in each thread's cache for good, where they break up
/// the free heap, and it cannot reuse a hole of a block's own size.
Buffer allocate_pages(size_t size) {
  const auto free_pages = [size](void* pages) {
    std::free(pages);
    FreedBytes::add(size);
  };
  size_t room = size + kPageBytes;
  void* start = std::malloc(room);
  std::unique_ptr<void, decltype(free_pages)> pages(start, free_pages);
  if (!pages) {
    return {};
  }
  const MutableBytes bytes(static_cast<std::byte*>(std::align(kPageBytes, size, start, room)),
                           size);
  return Registration::attach(Buffer::wrap(bytes, [owned = std::move(pages)] {}));
}

struct AllCaches {
  std::mutex mutex;
  boost::intrusive::list<BlockCache, boost::intrusive::constant_time_size<false>> caches;
};

/// It is never destroyed, since workers may still run while the process exits.
AllCaches& all_caches() {
  static AllCaches* const kAll = [] {
    auto* all = new AllCaches;
    // A forked child must leave its parent's caches be: their locks may be held, and their pins
    // are the parent's.
    pthread_atfork([] { all_caches().mutex.lock(); }, [] { all_caches().mutex.unlock(); },
                   [] {
                     all_caches().caches.clear();
                     all_caches().mutex.unlock();
                   });
    return all;
  }();
  return *kAll;
}

}  // namespace

struct alignas(kCacheLineBytes) BlockCache::Front {
  static constexpr size_t kLargestBlockBytes = size_t{128} << 10U;
  static constexpr size_t kMaxBytes = size_t{1} << 20U;

  std::unique_ptr<Block> take(size_t capacity) {
    const std::lock_guard lock(mutex);
    FreeList& idle = free_lists[size_class_of(capacity)];
    if (idle.empty()) {
      return nullptr;
    }
    std::unique_ptr<Block> block(&idle.front());
    idle.pop_front();
    room.store(room + capacity, std::memory_order_relaxed);
    return block;
  }

  /// Takes `block` if there is room.
  void keep(std::unique_ptr<Block>& block) {
    const size_t capacity = block->memory.size();
    const std::lock_guard lock(mutex);
    if (capacity <= room && !closed) {
      room.store(room - capacity, std::memory_order_relaxed);
      free_lists[size_class_of(capacity)].push_front(*block.release());
    }
  }

  void empty_into(FreeList& blocks) {
    const std::lock_guard lock(mutex);
    for (FreeList& idle : free_lists) {
      idle.clear_and_dispose([&blocks](Block* block) { blocks.push_front(*block); });
    }
    room = kMaxBytes;
  }

  std::mutex mutex;
  std::atomic<size_t> room = kMaxBytes;  // Written under the mutex.
  std::atomic<bool> closed = false;      // The cache is gone.
  std::array<FreeList, size_class_of(kLargestBlockBytes) + 1> free_lists;
};

BlockCache::Block::Block(Buffer pages, std::weak_ptr<BlockCache> cache)
    : memory(std::move(pages)), home(std::move(cache)) {
  registration = memory.registration();
  destroy = [](Storage* storage) {
    BlockCache::release(std::unique_ptr<Block>(static_cast<Block*>(storage)));
  };
}

void BlockCache::release(std::unique_ptr<Block> block) {
  if (block->front) {
    block->front->keep(block);
  }
  if (const std::shared_ptr<BlockCache> owner = block ? block->home.lock() : nullptr) {
    owner->take_back(std::move(block));
  }
}

BlockCache::BlockCache() {
  std::ranges::generate(fronts_, [] { return std::make_shared<Front>(); });
  const std::lock_guard lock(all_caches().mutex);
  all_caches().caches.push_back(*this);
}

BlockCache::~BlockCache() {
  {
    const std::lock_guard lock(all_caches().mutex);
    unlink();
  }
  FreeList blocks;
  for (const std::shared_ptr<Front>& front : fronts_) {
    front->closed = true;
    front->empty_into(blocks);
  }
}

size_t BlockCache::capacity_for(size_t size) {
  const size_t step = size_step(size);
  return (size + step - 1) & ~(step - 1);
}

Buffer BlockCache::allocate(size_t size, std::optional<Stock>* on_first_use) {
  if (size > PTRDIFF_MAX / 2) {
    throw std::bad_alloc();
  }
  const size_t capacity = capacity_for(size);
  const bool by_front = ThreadStripe::is_worker() && capacity <= Front::kLargestBlockBytes;
  const std::shared_ptr<Front>& front = fronts_[ThreadStripe::index()];
  std::unique_ptr<Block> block = by_front ? front->take(capacity) : nullptr;
  if (!block) {
    block = lend(capacity, on_first_use);
    block->front = by_front ? front : nullptr;
  }
  block->references.store(1, std::memory_order_relaxed);
  BufferAccess::set_footprint(*block, size, capacity - size + kBlockOverheadBytes);
  const MutableBytes bytes = block->memory.bytes().first(size);
  return BufferAccess::adopt(block.release(), bytes);
}

std::unique_ptr<BlockCache::Block> BlockCache::lend(size_t capacity,
                                                    std::optional<Stock>* on_first_use) {
  std::unique_ptr<Block> block;
  {
    const std::lock_guard lock(mutex_);
    if (FreeList& idle = free_lists_[size_class_of(capacity)]; !idle.empty()) {
      block.reset(&idle.front());
      idle.pop_front();
      idle_bytes_ -= capacity;
      lent_bytes_ += capacity;
      --stocks_[size_class_of(capacity)].idle;
      ++stocks_[size_class_of(capacity)].lent;
    }
  }
  if (!block) {
    block = make_block(capacity);
  }
  if (!block && clear()) {
    block = make_block(capacity);
  }
  if (!block) {
    throw std::bad_alloc();
  }
  if (!std::exchange(block->was_lent, true) && on_first_use != nullptr) {
    const std::lock_guard lock(mutex_);
    *on_first_use = stocks_[size_class_of(capacity)];
  }
  return block;
}

void BlockCache::empty_fronts() {
  FreeList blocks;
  for (const std::shared_ptr<Front>& front : fronts_) {
    if (front->room != Front::kMaxBytes) {
      front->empty_into(blocks);
    }
  }
  blocks.clear_and_dispose([this](Block* block) { take_back(std::unique_ptr<Block>(block)); });
}

bool BlockCache::add_idle(size_t size, const Callback<bool(const Buffer&)>& prepare) {
  const size_t capacity = capacity_for(size);
  std::unique_ptr<Block> block = make_block(capacity);
  if (!block) {
    return false;
  }
  const bool prepared = prepare(block->memory);
  const std::lock_guard lock(mutex_);
  count_as_returned(capacity);
  if (!prepared || idle_bytes_ + capacity > idle_limit_bytes_) {
    return false;
  }
  keep_idle(std::move(block));
  return true;
}

bool BlockCache::has_idle() {
  empty_fronts();
  const std::lock_guard lock(mutex_);
  return idle_bytes_ > 0;
}

/// Null if there is no room. Large blocks leave some memory to other uses, or peers that announce
/// large messages would shut out those that send small ones. The margin grows with what is lent,
/// so a cache that has all its blocks back is refused only what really does not fit.
std::unique_ptr<BlockCache::Block> BlockCache::make_block(size_t capacity) {
  constexpr size_t kLargeBytes = size_t{16} << 10U;
  constexpr size_t kMaxMarginBytes = size_t{32} << 20U;
  const std::lock_guard growing(growth_mutex_);
  std::unique_lock lock(mutex_);
  const size_t margin = std::min(lent_bytes_ / 4, kMaxMarginBytes);
  lock.unlock();
  if (capacity >= kLargeBytes && !leaves_margin(capacity, margin)) {
    return nullptr;
  }
  Buffer pages = allocate_pages(capacity);
  if (pages.empty()) {
    return nullptr;
  }
  auto block = std::make_unique<Block>(std::move(pages), weak_from_this());
  lock.lock();
  lent_bytes_ += capacity;
  ++stocks_[size_class_of(capacity)].lent;
  return block;
}

void BlockCache::take_back(std::unique_ptr<Block> block) {
  FreeList evicted;
  const std::lock_guard lock(mutex_);
  const size_t capacity = block->memory.size();
  count_as_returned(capacity);
  if (capacity > idle_limit_bytes_) {
    evicted.push_front(*block.release());
    return;
  }
  // Starting afresh lets the cache follow a workload whose sizes change.
  if (idle_bytes_ + capacity > idle_limit_bytes_) {
    evict_idle_before(UINT64_MAX, evicted);
  }
  keep_idle(std::move(block));
}

void BlockCache::count_as_returned(size_t capacity) {
  lent_bytes_ -= capacity;
  --stocks_[size_class_of(capacity)].lent;
}

void BlockCache::keep_idle(std::unique_ptr<Block> block) {
  const size_t capacity = block->memory.size();
  block->idle_since = epoch_;
  idle_bytes_ += capacity;
  ++stocks_[size_class_of(capacity)].idle;
  free_lists_[size_class_of(capacity)].push_front(*block.release());
}

void BlockCache::evict_idle_before(uint64_t epoch, FreeList& evicted) {
  for (FreeList& idle : free_lists_) {
    idle.remove_and_dispose_if([&](const Block& block) { return block.idle_since < epoch; },
                               [&](Block* block) {
                                 idle_bytes_ -= block->memory.size();
                                 --stocks_[size_class_of(block->memory.size())].idle;
                                 evicted.push_front(*block);
                               });
  }
}

void BlockCache::age() {
  empty_fronts();
  FreeList evicted;
  {
    const std::lock_guard lock(mutex_);
    evict_idle_before(epoch_++ - 1, evicted);
  }
  // Freeing may not do it: malloc_trim() leaves the top of every heap but the main thread's alone.
  for (const Block& block : evicted) {
    advise_whole_pages(block.memory.bytes(), MADV_DONTNEED);
  }
}

bool BlockCache::clear() {
  empty_fronts();
  FreeList evicted;
  const std::lock_guard lock(mutex_);
  const bool any = idle_bytes_ > 0;
  evict_idle_before(UINT64_MAX, evicted);
  return any;
}

void BlockCache::set_idle_limit(size_t bytes) {
  const std::lock_guard lock(mutex_);
  idle_limit_bytes_ = bytes;
}

void BlockCache::age_all() {
  const std::lock_guard lock(all_caches().mutex);
  for (BlockCache& cache : all_caches().caches) {
    if (!cache.aged_by_owner_) {
      cache.age();
    }
  }
}

bool BlockCache::clear_all() {
  const std::lock_guard lock(all_caches().mutex);
  bool any = false;
  for (BlockCache& cache : all_caches().caches) {
    any |= cache.clear();
  }
  return any;
}

}  // namespace msgr
