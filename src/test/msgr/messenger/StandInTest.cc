// The cases of zero-copy that need devices of the test's own making.

#include <gtest/gtest.h>

#include "test/msgr/messenger/fixture/Bulk.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

TEST(ZeroCopyOnDevices, ABlockIsForwardedFromOneDeviceToAnother) {
  standin::set_devices({{.name = "front0", .ports = {{.gids = {{0, "127.0.0.1"}}}}},
                        {.name = "back0", .ports = {{.gids = {{0, "127.0.0.2"}}}}}});
  expect_fan_out_without_copies("async+rdma", *Address::parse("127.0.0.1"),
                                *Address::parse("127.0.0.2"));
  const standin::Counters moved = standin::counters();
  EXPECT_LT(moved.send_bytes, moved.read_bytes / 100) << "the devices agree with copied_bytes";
}

TEST(ZeroCopyOnDevices, WhenNothingMoreCanBePinnedRegisteringFailsButTransfersDoNot) {
  Pair pair;
  pair.client.round_trip(pair.dialled);
  const standin::Counters now = standin::counters();
  standin::set_behaviour({.locked_memory_limit_bytes = now.pinned_bytes + now.queue_bytes});

  const Buffer memory = pattern(kBlockBytes, 0);
  const Tally released;
  EXPECT_EQ(pair.client->register_memory(memory.bytes(), released).error().code(),
            Errc::no_resources);
  EXPECT_EQ(released.count(), 1U);
  for (const ConnectionRef& connection : {pair.dialled, pair.accepted}) {
    send(connection, carrying(memory));
    send(connection, carrying(allocate_pattern(pair.client, kBlockBytes, 0)));
  }
  for (Node* node : {&pair.client, &pair.server, &pair.client, &pair.server}) {
    EXPECT_EQ(node->receive()->data, BufferList(memory));
  }
}

TEST(ZeroCopyOnDevices, AFailureOfEachWorkRequestOfAPullIsReplayed) {
  using standin::Work;
  Pair pair = lossless_pair();
  const Buffer block = allocate_pattern(pair.client, kBlockBytes, 0);
  uint64_t failures = 0;
  for (const Work work : {Work::bind, Work::send, Work::receive, Work::read, Work::invalidate}) {
    for (const int nth : {1, 2}) {
      const Tally released;
      standin::fail_work(work, IBV_WC_GENERAL_ERR, nth);
      for (size_t sent = 1; sent <= 2; ++sent) {
        send(pair.dialled, carrying(block.with_release(released)));
        EXPECT_EQ(pair.server.receive()->data, BufferList(block));
        released.await(sent);
      }
      EXPECT_EQ(standin::counters().forced_failures, ++failures);
    }
  }
  EXPECT_EQ(pair.client.count(Event::reset), 0U);
}

}  // namespace
}  // namespace msgr::test
