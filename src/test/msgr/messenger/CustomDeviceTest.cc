// The cases of zero-copy and one-sided access that need devices of the test's own making.

#include <gtest/gtest.h>

#include "test/msgr/messenger/fixture/Remote.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

TEST(ZeroCopyOnDevices, ABlockIsForwardedFromOneDeviceToAnother) {
  standin::set_devices({{.name = "front0", .ports = {{.gids = {{0, "127.0.0.1"}}}}},
                        {.name = "back0", .ports = {{.gids = {{0, "127.0.0.2"}}}}}});
  expect_fan_out_without_copies("async+rdma", *Address::parse("127.0.0.1"),
                                *Address::parse("127.0.0.2"));
  const standin::Counters moved = standin::counters();
  EXPECT_LT(moved.srq_bytes, moved.send_bytes / 100) << "the devices agree with copied_bytes";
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

using standin::Work;

void expect_replay_after_each_failure(const std::string& options, const std::vector<Work>& works) {
  Pair pair = lossless_pair(options);
  const Buffer block = allocate_pattern(pair.client, kBlockBytes, 0);
  uint64_t failures = 0;
  for (const Work work : works) {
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

TEST(ZeroCopyOnDevices, AFailureOfEachWorkRequestOfAPullIsReplayed) {
  expect_replay_after_each_failure(
      "ms_async_rdma_bulk_queue_pair=false",
      {Work::bind, Work::send, Work::receive, Work::read, Work::invalidate});
}

TEST(ZeroCopyOnDevices, AFailureOfEachWorkRequestOfBulkDataIsReplayed) {
  expect_replay_after_each_failure("", {Work::send, Work::receive});
}

TEST(OneSidedOnDevices, TheDeviceEnforcesRangeAndDirection) {
  Pair pair = lossless_pair();
  const Buffer memory = allocate_pattern(pair.server, 0x2000, 1);
  size_t faults = 0;
  for (const bool too_long : {true, false}) {
    const Offered offered =
        expose(pair.accepted, memory.slice(0, 0x1000), too_long ? Access::write : Access::read);
    const RemoteKey key = overstated(offered.exposure, too_long ? 0x2000 : 0x1000, Access::write);
    const Error error = put(pair.dialled, key, 0, pattern(key.size(), 2));
    EXPECT_EQ(error.code(), Errc::stale_key) << error;
    pair.server.await(Event::accept, ++faults + 1);
    pair.client.await(Event::connect, faults + 1);
    const std::vector<standin::Violation> violations = standin::take_violations();
    ASSERT_EQ(violations.size(), 1U);
    EXPECT_EQ(violations[0].breach,
              too_long ? standin::Breach::out_of_bounds : standin::Breach::access_denied);
  }
  EXPECT_EQ(BufferList(memory), pattern(0x2000, 1));
}

TEST(OneSidedOnDevices, AFailureOfEachWorkRequestFailsItsCallAndOnlyTheSocket) {
  Pair pair = lossless_pair();
  const Buffer memory = pair.server->allocate(kBlockBytes);
  const Buffer local = allocate_pattern(pair.client, kBlockBytes, 1);
  standin::fail_work(Work::bind, IBV_WC_MW_BIND_ERR);
  EXPECT_FALSE(try_expose(pair.accepted, memory, Access::read));
  size_t sockets = 2;
  for (const Work work : {Work::write, Work::read}) {
    for (const int nth : {1, 2, 4}) {
      pair.client.await(Event::connect, sockets);
      pair.server.await(Event::accept, sockets++);
      const Offered offered = expose(pair.accepted, memory);
      standin::fail_work(work, IBV_WC_RETRY_EXC_ERR, nth);
      EXPECT_TRUE(work == Work::write ? put(pair.dialled, offered.key, 0, local)
                                      : get(pair.dialled, offered.key, 0, local));
    }
  }
  pair.client.round_trip(pair.dialled);
  await([] { return standin::counters().bound_windows == 0; });
}

TEST(OneSidedOnDevices, AWriteThatTheFabricDelaysPastRevocationNeverLands) {
  Pair pair = lossless_pair();
  const Buffer memory = allocate_pattern(pair.server, 100'000, 1);
  Offered offered = expose(pair.accepted, memory);
  pair.client.round_trip(pair.dialled);
  standin::set_behaviour({.hold_delivery = true});
  const Recorder<Error> done;
  pair.dialled->put(offered.key, 0, allocate_pattern(pair.client, 100'000, 2), done);
  await([] { return standin::counters().waiting_work > 0; });
  revoke(offered.exposure);
  standin::set_behaviour({});
  EXPECT_EQ(done.first().code(), Errc::stale_key);
  EXPECT_EQ(BufferList(memory), pattern(100'000, 1));
}

TEST(OneSidedOnDevices, AFailedRequestGivesItsReasonEvenIfThePeersHangUpIsSeenFirst) {
  for (const Errc reason : {Errc::stale_key, Errc::device_failed}) {
    Pair pair = lossy_pair("ms_heartbeat_timeout=0");
    Offered offered = expose(pair.accepted, pair.server->allocate(100'000));
    standin::set_behaviour({.hold_delivery = true});
    const Recorder<Error> done;
    pair.dialled->put(offered.key, 0, pair.client->allocate(100'000), done);
    await_flush(pair.dialled);

    // A turn ends with its timers, and with work waiting the next one reads sockets before CQs.
    const Gate client_worker;
    pair.dialled->post_after(std::chrono::milliseconds(1), client_worker.barrier());
    client_worker.await_arrival();
    pair.dialled->post([] {});
    revoke(offered.exposure);
    if (reason == Errc::device_failed) {
      standin::fail_work(standin::Work::write, IBV_WC_REM_OP_ERR);
    }
    standin::set_behaviour({});
    pair.server.cable().cut();
    await([&] { return pair.server->stats().stack.queue_pairs == 0; });
    client_worker.open();
    EXPECT_EQ(done.first().code(), reason) << done.first();
  }
}

TEST(OneSidedOnDevices, ADeviceWithoutWindowsHasItsTransfersCarried) {
  standin::set_devices({{.has_windows = false}});
  Pair pair;
  const Buffer memory = pair.server->allocate(kMegabyte);
  must(put(pair.dialled, expose(pair.accepted, memory).key, 0, pattern(kMegabyte, 1)));
  EXPECT_EQ(BufferList(memory), pattern(kMegabyte, 1));
  EXPECT_EQ(standin::counters().write_bytes, 0U);
}

}  // namespace

}  // namespace msgr::test
