#include "test/msgr/shm/Mappings.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>
#include <string>

#include "test/msgr/support/Environment.h"

namespace msgr::test {

std::vector<MutableBytes> shm_mappings() {
  std::vector<MutableBytes> found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/memfd:msgr-shm") != std::string::npos) {
      const uintptr_t start = std::stoull(line, nullptr, 16);
      const uintptr_t end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      found.emplace_back(reinterpret_cast<std::byte*>(start), end - start);
    }
  }
  return found;
}

size_t resident_bytes(MutableBytes mapping) {
  const auto page_bytes = static_cast<size_t>(getpagesize());
  std::vector<unsigned char> pages((mapping.size() + page_bytes - 1) / page_bytes);
  if (mincore(mapping.data(), mapping.size(), pages.data()) != 0) {
    throw std::runtime_error("mincore() failed");
  }
  return page_bytes * std::ranges::count(pages, 1);
}

PeersView::PeersView() {
  if (!eventually([] { return shm_mappings().size() == 2; })) {
    throw std::runtime_error("the process does not hold exactly one connection's two ends");
  }
  const MutableBytes original = shm_mappings().front();
  // Sanitizers learn of the place through mmap(). An old size of 0 maps the same pages again.
  void* place = mmap(nullptr, original.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mremap(original.data(), 0, original.size(), MREMAP_MAYMOVE | MREMAP_FIXED, place) != place) {
    throw std::runtime_error("mremap() failed");
  }
  memory_ = {static_cast<std::byte*>(place), original.size()};
}

PeersView::~PeersView() { munmap(memory_.data(), memory_.size()); }

}  // namespace msgr::test
