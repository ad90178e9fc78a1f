// Bulk data in a process that can map no more memory.

#include <sys/resource.h>

#include "test/msgr/rdma/Rig.h"

namespace msgr::test {
namespace {

class NoMoreAddressSpace {
 public:
  NoMoreAddressSpace() {
    getrlimit(RLIMIT_AS, &before_);
    const rlimit none{0, before_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &none), 0);
  }
  NoMoreAddressSpace(const NoMoreAddressSpace&) = delete;
  NoMoreAddressSpace& operator=(const NoMoreAddressSpace&) = delete;
  ~NoMoreAddressSpace() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

TEST(BulkShortage, AnOpenQueuePairGoesOnWithItsReserve) {
  const Peers peers;
  ASSERT_TRUE(transfer(peers.near, peers.far, pattern(64_KiB, 1)));
  const BufferList bytes = pattern(4_MiB, 2);
  const NoMoreAddressSpace limit;
  EXPECT_TRUE(transfer(peers.near, peers.far, bytes));
}

}  // namespace
}  // namespace msgr::test
