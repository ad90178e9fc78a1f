#include "msg/async/Stack.h"

#include <array>
#include <bit>
#include <mutex>
#include <new>

#include "msg/BufferAccess.h"
#include "msg/async/memory/Pages.h"

namespace msgr {

/// Recycles page-aligned blocks. The allocator would hand large ones back to the kernel, and each
/// message would pay for faulting its pages in again.
class NetworkStack::PageCache : public std::enable_shared_from_this<PageCache> {
 public:
  ~PageCache() { close(); }

  Buffer allocate(size_t size) {
    if (size > kLargestBytes) {
      if (size > PTRDIFF_MAX) {
        throw std::bad_alloc();
      }
      return lend(std::make_unique<Block>(size), size);
    }
    const size_t capacity = rounded_up(size);
    std::unique_ptr<Block> block;
    {
      const std::lock_guard lock(mutex_);
      if (auto& shelf = shelves_[shelf_for(capacity)]; shelf) {
        block = std::exchange(shelf, std::move(shelf->next));
        idle_bytes_ -= capacity;
      }
    }
    if (!block) {
      block = std::make_unique<Block>(capacity);
    }
    block->home = shared_from_this();
    return lend(std::move(block), size);
  }

  /// Frees the idle blocks, and from now on those that come back.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    free_idle_blocks();
  }

 private:
  static constexpr size_t kLargestBytes = size_t{16} << 20U;
  static constexpr size_t kMaxIdleBytes = size_t{48} << 20U;

  struct Block : detail::Storage {
    explicit Block(size_t size) : memory(allocate_pages(size)), capacity(size) {
      registration = memory.registration();
    }

    Buffer memory;
    size_t capacity;
    std::shared_ptr<PageCache> home;  // While it is lent.
    std::unique_ptr<Block> next;      // While it is idle.
  };

  /// Four sizes for each doubling, so that at most a fifth of a block is wasted.
  static size_t step_for(size_t size) { return std::max(kPageBytes, std::bit_ceil(size) / 8); }
  static size_t rounded_up(size_t size) {
    const size_t step = step_for(size);
    return (size + step - 1) & ~(step - 1);
  }
  static size_t shelf_for(size_t capacity) {
    const auto shift = static_cast<unsigned>(std::countr_zero(step_for(capacity)));
    return size_t{4} * (shift - std::countr_zero(kPageBytes)) + (capacity >> shift) - 1;
  }

  static Buffer lend(std::unique_ptr<Block> block, size_t size) {
    block->references.store(1, std::memory_order_relaxed);
    block->destroy = [](detail::Storage* storage) {
      std::unique_ptr<Block> self(static_cast<Block*>(storage));
      if (const std::shared_ptr<PageCache> home = std::move(self->home)) {
        home->take_back(std::move(self));
      }
    };
    const MutableBytes bytes(block->memory.data(), size);
    return BufferAccess::adopt(block.release(), bytes);
  }

  void take_back(std::unique_ptr<Block> block) {
    const std::lock_guard lock(mutex_);
    if (closed_) {
      return;
    }
    // Starting afresh lets the cache follow a workload whose sizes change.
    if (idle_bytes_ + block->capacity > kMaxIdleBytes) {
      free_idle_blocks();
    }
    idle_bytes_ += block->capacity;
    auto& shelf = shelves_[shelf_for(block->capacity)];
    block->next = std::move(shelf);
    shelf = std::move(block);
  }

  void free_idle_blocks() {
    for (auto& shelf : shelves_) {
      while (shelf) {
        shelf = std::move(shelf->next);
      }
    }
    idle_bytes_ = 0;
  }

  std::mutex mutex_;
  std::array<std::unique_ptr<Block>, 44> shelves_;
  size_t idle_bytes_ = 0;
  bool closed_ = false;
};

NetworkStack::NetworkStack() : pages_(std::make_shared<PageCache>()) {}

NetworkStack::~NetworkStack() { pages_->close(); }

Buffer NetworkStack::allocate(size_t size) { return size == 0 ? Buffer() : pages_->allocate(size); }

}  // namespace msgr
