#include "test/msgr/rdma_pools/HeldMemory.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

bool holds_nothing() { return standin::counters().live == standin::LiveObjects(); }

// All in one case, since it has to wait for several ticks.
TEST(IdleDevice, IsClosedByEachIdleStackAndOpenedAgainAtNeed) {
  Host only_listens;
  only_listens.serve();
  HeldMemory hosts;
  hosts.transfer_without_a_copy();

  ASSERT_TRUE(eventually(holds_nothing));
  EXPECT_TRUE(
      eventually([&] { return pinned_bytes(hosts.client) + pinned_bytes(hosts.server) == 0; }));
  hosts.transfer_without_a_copy();
}

TEST(IdleDevice, IsClosedWithItsStackThoughTheApplicationKeepsPinnedMemory) {
  const Buffer own = Registration::attach(pattern(64_KiB, 1));
  {
    const Host host;
    ASSERT_FALSE(host.stack().pin(own));
    EXPECT_EQ(standin::counters().live.mrs, 1);
  }
  EXPECT_TRUE(holds_nothing());
}

}  // namespace
}  // namespace msgr::test
