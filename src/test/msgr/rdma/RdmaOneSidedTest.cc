// What the RDMA stack adds to the contract of RemoteMemory.

#include "test/msgr/rdma/Rig.h"

namespace msgr::test {
namespace {

class OneSidedAccess : public testing::Test, protected Peers {};

TEST_F(OneSidedAccess, RegisteredMemoryIsPutAndGotWithNoCopy) {
  const Buffer memory = stack_pattern(server, 3_MiB, 7);
  const RemoteToken token = *result_of(expose(far, memory, Access::read_write));
  const Buffer source = stack_pattern(client, 2_MiB + 5, 1);
  const Buffer back = client.stack().allocate(source.size());
  ASSERT_EQ(code_of(put(near, token, 33, source)), Errc::ok);
  ASSERT_EQ(code_of(get(near, token, 33, back)), Errc::ok);
  EXPECT_TRUE(back.text() == source.text());
  EXPECT_TRUE(memory.slice(33, source.size()).text() == source.text());
  EXPECT_EQ(memory.slice(0, 33).text(), pattern(33, 7).text());
  EXPECT_EQ(copied_bytes(client) + copied_bytes(server), 0);
}

TEST_F(OneSidedAccess, MemoryThatIsNotRegisteredIsNotSupported) {
  EXPECT_EQ(result_of(expose(far, pattern(4_KiB, 1), Access::read)).error().code(),
            Errc::not_supported);
}

}  // namespace
}  // namespace msgr::test
