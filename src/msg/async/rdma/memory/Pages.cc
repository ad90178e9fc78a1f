#include "msg/async/rdma/memory/Pages.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>

namespace msgr::rdma {

Buffer map_pages(size_t size, bool huge) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | (huge ? MAP_HUGETLB : 0), -1, 0);
  if (pages == MAP_FAILED) {
    return {};
  }
  return Buffer::wrap({static_cast<std::byte*>(pages), size},
                      [pages, size] { munmap(pages, size); });
}

void prefer_numa_node(MutableBytes pages, std::optional<unsigned> node) {
  constexpr size_t kMaxNodes = 1024;
  constexpr size_t kWordBits = sizeof(unsigned long) * CHAR_BIT;
  int policy = MPOL_DEFAULT;
  if (!node || *node >= kMaxNodes ||
      syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0 ||
      policy != MPOL_DEFAULT) {
    return;
  }
  std::array<unsigned long, kMaxNodes / kWordBits> nodes{};
  nodes[*node / kWordBits] = 1UL << (*node % kWordBits);
  // The kernel reads one bit less than it is told to.
  syscall(SYS_mbind, pages.data(), pages.size(), static_cast<unsigned long>(MPOL_PREFERRED),
          nodes.data(), kMaxNodes + 1, 0U);
}

}  // namespace msgr::rdma
