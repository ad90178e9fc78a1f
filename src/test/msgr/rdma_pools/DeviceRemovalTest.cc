#include <cstdlib>

#include "test/msgr/rdma_pools/HeldMemory.h"
#include "test/msgr/tools/Process.h"

namespace msgr::test {
namespace {

// Soft-RoCE raises no event for this, and the command waits until nobody has the device open.
TEST(DeviceRemoval, AnIdleStackLetsTheDeviceBeDeletedAndUsesItsSuccessor) {
  ASSERT_STREQ(std::getenv("MSGR_VM_DEVICE"), "rxe") << "run this only through scripts/rdma-vm";
  HeldMemory hosts;
  hosts.transfer_without_a_copy();

  Process deletion({"rdma", "link", "delete", "rxe0"});
  ASSERT_TRUE(eventually([&] { return !deletion.running(); }));
  EXPECT_EQ(deletion.wait().status, 0);
  EXPECT_EQ(hosts.client.stack().prepare().code(), Errc::no_device);

  ASSERT_EQ(run({"rdma", "link", "add", "rxe0", "type", "rxe", "netdev", "eth0"}).status, 0);
  ASSERT_TRUE(eventually([&] { return !hosts.client.stack().prepare(); }));
  hosts.transfer_without_a_copy();
}

}  // namespace
}  // namespace msgr::test
