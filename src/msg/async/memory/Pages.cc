#include "msg/async/memory/Pages.h"

#include <new>

#include "msg/async/memory/Headroom.h"
#include "msg/async/Registration.h"

namespace msgr {

Buffer allocate_pages(size_t size) {
  if (size >= kProbedPagesBytes && !has_headroom(size + kHeadroomForLargeBytes)) {
    throw std::bad_alloc();
  }
  constexpr std::align_val_t kAlignment{kPageBytes};
  const auto free_pages = [](std::byte* pages) { ::operator delete(pages, kAlignment); };
  std::unique_ptr<std::byte, decltype(free_pages)> pages(
      static_cast<std::byte*>(::operator new(size, kAlignment)), free_pages);
  const MutableBytes bytes(pages.get(), size);
  return Registration::attach(Buffer::wrap(bytes, [owned = std::move(pages)] {}));
}

}  // namespace msgr
