#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <memory>
#include <span>

namespace msgr {

/// Calls madvise() on the whole pages within `bytes`, since the kernel would round a partial one
/// up. It is for advice that may fail unnoticed.
inline void advise_whole_pages(std::span<std::byte> bytes, int advice) {
  const auto page_bytes = static_cast<size_t>(getpagesize());
  void* start = bytes.data();
  size_t size = bytes.size();
  if (std::align(page_bytes, page_bytes, start, size) != nullptr) {
    madvise(start, size - size % page_bytes, advice);
  }
}

}  // namespace msgr
