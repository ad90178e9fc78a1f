#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <boost/intrusive/slist.hpp>
#include <memory>
#include <mutex>
#include <optional>

#include "msg/Buffer.h"
#include "msg/Callback.h"
#include "msg/os/Stripes.h"

namespace msgr {

/// Recycles page-aligned blocks for a stack. The heap would hand large ones back to the kernel, and
/// each message would pay for faulting its pages in again. A block carries a Registration: a device
/// pins it when it first needs it, and the pin lasts until the block is freed. Thread-safe.
///
/// Each worker has a front that keeps a few small blocks, so that it shares no lock with the other
/// workers. A block returns to the front that lent it, on whichever thread it is dropped.
class BlockCache : public std::enable_shared_from_this<BlockCache>,
                   public boost::intrusive::list_base_hook<
                       boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  static constexpr size_t kDefaultIdleBytes = size_t{48} << 20U;

  BlockCache();
  ~BlockCache();

  /// The blocks of one size.
  struct Stock {
    size_t lent = 0;
    size_t idle = 0;
  };

  /// The size of the block that allocate() takes for `size`.
  static size_t capacity_for(size_t size);

  /// `size` is not 0. The result may outlive the cache. If the block has never been lent before,
  /// demand is rising, and `on_first_use` is set to the stock of its size. Throws std::bad_alloc.
  Buffer allocate(size_t size, std::optional<Stock>* on_first_use = nullptr);
  /// Adds an idle block, if there is room and `prepare` accepts it. Returns whether it did.
  bool add_idle(size_t size, const Callback<bool(const Buffer&)>& prepare);
  bool has_idle();

  /// Frees the blocks that have stayed idle through the last two intervals between calls.
  void age();
  /// Frees every idle block, and returns whether there was one.
  bool clear();
  /// Idle blocks may take this many bytes. A returning block that would exceed it causes eviction.
  /// Each worker's front may hold 1 MiB more.
  void set_idle_limit(size_t bytes);
  /// While true, the owner calls age() by its own clock, and age_all() leaves the cache alone.
  void set_aged_by_owner(bool by_owner) { aged_by_owner_ = by_owner; }

  // For every cache in the process.
  static void age_all();
  static bool clear_all();

 private:
  struct Front;
  struct Block : detail::Storage, boost::intrusive::slist_base_hook<> {
    Block(Buffer pages, std::weak_ptr<BlockCache> cache);

    Buffer memory;
    std::weak_ptr<BlockCache> home;
    std::shared_ptr<Front> front;  // The one that it returns to, if any.
    uint64_t idle_since = 0;       // A value of `epoch_`.
    bool was_lent = false;
  };
  /// Owns idle blocks, newest first. It never allocates, since blocks come back in destructors.
  struct FreeList : boost::intrusive::slist<Block, boost::intrusive::linear<true>,
                                            boost::intrusive::constant_time_size<false>> {
    ~FreeList() { clear_and_dispose(std::default_delete<Block>()); }
  };

  /// Four sizes for each doubling from a page up to the largest size_t.
  static constexpr size_t kSizeClasses = size_t{4} * 52;

  static void release(std::unique_ptr<Block> block);
  std::unique_ptr<Block> lend(size_t capacity, std::optional<Stock>* on_first_use);
  void empty_fronts();
  std::unique_ptr<Block> make_block(size_t capacity);
  void take_back(std::unique_ptr<Block> block);
  void count_as_returned(size_t capacity);
  void keep_idle(std::unique_ptr<Block> block);
  /// The caller frees them, once it has let go of the lock.
  void evict_idle_before(uint64_t epoch, FreeList& evicted);

  /// To the rest of the cache, the blocks in a front count as lent.
  std::array<std::shared_ptr<Front>, ThreadStripe::kCount> fronts_;
  std::atomic<bool> aged_by_owner_ = false;
  alignas(kCacheLineBytes) std::mutex mutex_;
  /// Held while a block is made, or several threads would each find the margin, and together take
  /// it. Lock it before `mutex_`.
  std::mutex growth_mutex_;
  std::array<FreeList, kSizeClasses> free_lists_;
  std::array<Stock, kSizeClasses> stocks_;
  size_t idle_bytes_ = 0;
  size_t lent_bytes_ = 0;
  size_t idle_limit_bytes_ = kDefaultIdleBytes;
  uint64_t epoch_ = 1;
};

}  // namespace msgr
