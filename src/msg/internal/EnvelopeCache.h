#pragma once

#include <array>
#include <cstddef>
#include <new>

#include "msg/os/Heap.h"

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define MSGR_CLANG_ASAN
#endif
#endif

namespace msgr {

/// Recycles the memory of small messages within each thread. A batch is made and freed in one go,
/// which overflows the allocator's own cache and takes its slow path for nearly every message.
class EnvelopeCache {
 public:
  /// With the heap's own word, a multiple of 16.
  static constexpr size_t kBlockBytes = 392;

  static void* take() {
    Shelf& shelf = shelf_;
    return shelf.count > 0 ? shelf.blocks[--shelf.count] : ::operator new(kBlockBytes);
  }

  static void give_back(void* block) {
    Shelf& shelf = shelf_;
    if (shelf.count < shelf.capacity || (!shelf.opened && open())) {
      shelf.blocks[shelf.count++] = block;
    } else {
      FreedBytes::add(kBlockBytes);
      ::operator delete(block);
    }
  }

 private:
#if defined(__SANITIZE_ADDRESS__) || defined(MSGR_CLANG_ASAN)
  static constexpr size_t kCapacity = 0;  // Recycling would hide a use after free.
#else
  static constexpr size_t kCapacity = 128;
#endif

  /// It has no destructor, since a message may be freed after the thread's objects are gone.
  struct Shelf {
    std::array<void*, kCapacity + 1> blocks;
    size_t count;
    size_t capacity;
    bool opened;
  };

  struct Closer {
    ~Closer() {
      shelf_.capacity = 0;
      while (shelf_.count > 0) {
        ::operator delete(shelf_.blocks[--shelf_.count]);
      }
    }
  };

  static bool open() {
    static thread_local const Closer closer;
    shelf_.opened = true;
    shelf_.capacity = kCapacity;
    return kCapacity > 0;
  }

  static inline thread_local Shelf shelf_{};
};

}  // namespace msgr
