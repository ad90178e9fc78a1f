#include "msg/async/Headroom.h"

#include <sys/mman.h>

#include <cstdlib>

namespace msgr {

// The pages are never touched, so this asks only what makes an allocation fail: the limits on the
// address space and the data segment, and strict overcommit.
bool has_headroom(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages != MAP_FAILED) {
    return munmap(pages, bytes) == 0;
  }
  // The allocator may have room that it mapped earlier. It is asked last, because freeing a block
  // this large makes glibc keep more memory from then on.
  void* volatile block = std::malloc(bytes);
  const bool fits = block != nullptr;
  std::free(block);
  return fits;
}

}  // namespace msgr
