#include "msg/async/Pages.h"

#include <sys/mman.h>

#include <new>

#include "msg/async/Registration.h"

namespace msgr {
namespace {

constexpr size_t kHeadroomBytes = size_t{32} << 20U;
/// Smaller blocks are not worth two system calls.
constexpr size_t kProbedBytes = size_t{16} << 10U;

/// The pages are never touched, so this asks only what makes an allocation fail: the limit on the
/// address space, and strict overcommit.
bool has_headroom() {
  void* probe =
      mmap(nullptr, kHeadroomBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return probe != MAP_FAILED && munmap(probe, kHeadroomBytes) == 0;
}

}  // namespace

Buffer allocate_pages(size_t size) {
  constexpr std::align_val_t kAlignment{kPageBytes};
  const auto free_pages = [](std::byte* pages) { ::operator delete(pages, kAlignment); };
  std::unique_ptr<std::byte, decltype(free_pages)> pages(
      static_cast<std::byte*>(::operator new(size, kAlignment)), free_pages);
  if (size >= kProbedBytes && !has_headroom()) {
    throw std::bad_alloc();
  }
  const MutableBytes bytes(pages.get(), size);
  return Registration::attach(Buffer::wrap(bytes, [owned = std::move(pages)] {}));
}

}  // namespace msgr
