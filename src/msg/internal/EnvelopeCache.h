#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <utility>

#include "msg/os/Heap.h"

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define MSGR_CLANG_ASAN
#endif
#endif

namespace msgr {

/// Recycles envelopes, the allocations that hold small messages, within each thread. Messages are
/// made and freed in batches that overflow malloc's own cache, so nearly every one would take
/// malloc's slow path.
class EnvelopeCache {
 public:
  /// Together with malloc's 8-byte header, this is a multiple of 16.
  static constexpr size_t kBlockBytes = 408;

  static void* take() {
    FreeBlocks& cache = free_;
    return cache.count > 0 ? cache.items[--cache.count] : ::operator new(kBlockBytes);
  }

  static void give_back(void* block) {
    FreeBlocks& cache = free_;
    if (cache.count < cache.capacity) {
      cache.items[cache.count++] = block;
    } else {
      open_or_free(block);
    }
  }

 private:
#if defined(__SANITIZE_ADDRESS__) || defined(MSGR_CLANG_ASAN)
  static constexpr size_t kCapacity = 0;  // Recycling would hide a use after free.
#else
  static constexpr size_t kCapacity = 128;
#endif

  /// It has no destructor, since a message may be freed after the thread's objects are gone.
  struct FreeBlocks {
    std::array<void*, kCapacity + 1> items;
    size_t count;
    size_t capacity;
    bool opened;
  };

  struct FreeAtThreadEnd {
    ~FreeAtThreadEnd() {
      free_.capacity = 0;
      while (free_.count > 0) {
        ::operator delete(free_.items[--free_.count]);
      }
    }
  };

  [[gnu::noinline]] static void open_or_free(void* block) {
    if (!std::exchange(free_.opened, true) && kCapacity > 0) {
      static thread_local const FreeAtThreadEnd cleanup;
      free_.capacity = kCapacity;
      free_.items[free_.count++] = block;
    } else {
      FreedBytes::add(kBlockBytes);
      ::operator delete(block);
    }
  }

  static inline thread_local FreeBlocks free_{};
};

}  // namespace msgr
