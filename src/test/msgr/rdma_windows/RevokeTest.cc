// Revoking, on any device that has memory windows.

#include <algorithm>

#include "test/msgr/rdma/Rig.h"

namespace msgr::test {
namespace {

// The range is one packet long and is cleared in the completion itself, so that any packet that the
// device is still copying then shows.
TEST(Revoking, NoPacketLandsOnceItHasCompleted) {
  const Peers peers;
  const Buffer memory = stack_pattern(peers.server, 4_KiB, 1);
  const Buffer source = stack_pattern(peers.client, memory.size(), 2);
  const RemoteToken token = *result_of(expose(peers.far, memory, Access::write));
  std::vector<std::future<Error>> puts;
  run_on(peers.near.worker(), [&] {
    while (puts.size() < 200) {
      puts.push_back(put(peers.near, token, 0, source));
    }
  });
  ASSERT_EQ(code_of(std::move(puts.front())), Errc::ok);
  std::atomic<bool> revoked = false;
  peers.far.with_socket([&](ConnectedSocket& socket) {
    socket.remote_memory()->revoke(token, [&] {
      std::ranges::fill(memory.bytes(), std::byte{});
      revoked = true;
    });
  });
  ASSERT_TRUE(eventually([&] { return revoked.load(); }));
  code_of(std::move(puts.back()));
  EXPECT_EQ(memory.text().find_first_not_of('\0'), std::string_view::npos);
}

}  // namespace
}  // namespace msgr::test
