#pragma once

// Finds out how much memory the process can still get.

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>

namespace msgr {

/// Memory that is held but never used. A mapping is best, since any thread can use what it frees.
/// But the heap may keep for good what a burst has freed, and then only the heap has any left.
struct UntouchedMemory {
  static UntouchedMemory mapped(size_t size) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return {memory == MAP_FAILED ? nullptr : memory, size};
  }
  static UntouchedMemory from_heap(size_t size) { return {std::malloc(size), 0}; }

  /// Returns whether it held any memory.
  bool release() const {
    if (memory == nullptr) {
      return false;
    }
    if (mapped_bytes > 0) {
      munmap(memory, mapped_bytes);
    } else {
      std::free(memory);
    }
    return true;
  }

  void* volatile memory;  // Or the compiler may take a malloc() that is freed at once to succeed.
  size_t mapped_bytes;
};

/// The lower of `ulimit -v` and `ulimit -d`, or RLIM_INFINITY.
inline rlim_t memory_limit_bytes() {
  rlimit address_space{RLIM_INFINITY, RLIM_INFINITY};
  rlimit data = address_space;
  getrlimit(RLIMIT_AS, &address_space);
  getrlimit(RLIMIT_DATA, &data);
  return std::min(address_space.rlim_cur, data.rlim_cur);
}

/// Whether the process's limits, if it has any, leave `margin` bytes after `size` are allocated.
inline bool leaves_margin(size_t size, size_t margin) {
  // Trying takes the memory from other threads for a moment, which the Reserve makes harmless. The
  // heap is asked for more, so that it answers from what it has freed and not by growing a little.
  // After a burst that may be scattered, which serves small messages as well, but is slow to count.
  return margin == 0 || memory_limit_bytes() == RLIM_INFINITY ||
         UntouchedMemory::mapped(size + margin).release() ||
         UntouchedMemory::from_heap(size + 2 * margin).release() ||
         mallinfo2().fordblks >= size + 2 * margin;
}

}  // namespace msgr
