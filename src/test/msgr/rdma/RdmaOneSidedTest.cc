#include "test/msgr/rdma/Rig.h"

namespace msgr::test {
namespace {

class OneSidedAccess : public testing::Test, protected Peers {
 protected:
  RemoteToken open(Access access) { return *result_of(expose(far, memory, access)); }
  bool is_untouched() const { return memory.text() == pattern(memory.size(), 7).text(); }

  const Buffer memory = stack_pattern(server, 3_MiB, 7);
};

TEST_F(OneSidedAccess, RegisteredMemoryIsPutAndGotWithNoCopy) {
  const RemoteToken token = open(Access::read_write);
  const Buffer source = stack_pattern(client, 2_MiB + 5, 1);
  const Buffer back = client.stack().allocate(source.size());
  ASSERT_EQ(code_of(put(near, token, 33, source)), Errc::ok);
  ASSERT_EQ(code_of(get(near, token, 33, back)), Errc::ok);
  EXPECT_TRUE(back.text() == source.text());
  EXPECT_TRUE(memory.slice(33, source.size()).text() == source.text());
  EXPECT_EQ(memory.slice(0, 33).text(), pattern(33, 7).text());
  EXPECT_EQ(copied_bytes(client) + copied_bytes(server), 0);
}

TEST_F(OneSidedAccess, OrdinaryMemoryOfAnySizeAndShapeWorks) {
  const RemoteToken token = open(Access::read_write);
  for (const size_t size :
       {0_KiB, size_t{1}, size_t{220}, size_t{221}, 8_KiB, 8_KiB + 1, 700_KiB}) {
    BufferList source = pattern(size / 3, size);
    source.append(stack_pattern(client, size / 3, size + 1));
    source.append(pattern(size - source.size(), size + 2));
    BufferList back = Buffer::allocate(size / 2);
    back.append(Buffer::allocate(size - back.size()));
    ASSERT_EQ(code_of(put(near, token, 1, source)), Errc::ok);
    ASSERT_EQ(code_of(get(near, token, 1, back)), Errc::ok);
    EXPECT_TRUE(back == source) << size;
  }
}

TEST_F(OneSidedAccess, FarMoreOperationsThanTheSendQueueHoldsCompleteBesideTheStream) {
  const RemoteToken token = open(Access::write);
  const Buffer source = pattern(100000, 1);
  std::vector<std::future<Error>> puts;
  run_on(near.worker(), [&] {
    for (size_t offset = 0; offset < source.size(); offset += 500) {
      puts.push_back(put(near, token, offset, source.slice(offset, 500)));
    }
  });
  EXPECT_TRUE(transfer(near, far, pattern(300_KiB, 2)));
  for (std::future<Error>& done : puts) {
    EXPECT_EQ(code_of(std::move(done)), Errc::ok);
  }
  EXPECT_TRUE(memory.slice(0, source.size()).text() == source.text());
}

TEST_F(OneSidedAccess, MemoryThatIsNotRegisteredIsRefusedAndTheSocketGoesOn) {
  EXPECT_EQ(result_of(expose(far, pattern(4_KiB, 1), Access::read)).error().code(),
            Errc::not_supported);
  EXPECT_TRUE(transfer(near, far, pattern(10, 2)));
}

TEST_F(OneSidedAccess, ARevokedKeyChangesNoByteAndEndsTheSocket) {
  Release release;
  const RemoteToken token = *result_of(expose(far, release.watch(memory), Access::write));
  ASSERT_EQ(code_of(revoke(far, token)), Errc::ok);
  EXPECT_TRUE(release.has_happened());
  open(Access::write);  // The same bytes under another key.

  EXPECT_NE(code_of(put(near, token, 0, pattern(4_KiB, 1))), Errc::ok);
  EXPECT_TRUE(near.await_closed());
  EXPECT_TRUE(far.await_closed());
  EXPECT_TRUE(is_untouched());
}

TEST_F(OneSidedAccess, ClosingCompletesEverythingAndThenReleasesTheMemory) {
  Release release;
  const RemoteToken token = *result_of(expose(far, release.watch(memory), Access::read));
  std::future<Error> released = when_released(far);
  std::future<Error> got;
  std::future<Result<RemoteToken>> exposed;
  run_on(near.worker(), [&] {
    got = get(near, token, 0, Buffer::allocate(1_MiB));
    exposed = expose(near, client.stack().allocate(4_KiB), Access::read);
    near.destroy();
  });
  EXPECT_EQ(code_of(std::move(got)), Errc::closed);
  EXPECT_EQ(result_of(std::move(exposed)).error().code(), Errc::closed);
  EXPECT_EQ(code_of(std::move(released)), Errc::ok);
  EXPECT_TRUE(release.has_happened());

  EXPECT_NE(code_of(put(far, token, 0, pattern(1, 1))), Errc::ok);
  EXPECT_EQ(code_of(revoke(far, token)), Errc::ok);
  EXPECT_EQ(code_of(when_released(far)), Errc::ok);
}

}  // namespace
}  // namespace msgr::test
