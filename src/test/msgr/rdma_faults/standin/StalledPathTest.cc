// Paths that stop without a word from the device, and ones that only seem to.
#include "test/msgr/rdma_faults/RdmaTest.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using RdmaStall = RdmaTest;

// The shortest deadline, and nothing else that could notice a dead path.
const std::string kImpatient =
    "ms_async_op_threads=1 ms_async_rdma_ack_timeout=1 ms_heartbeat_timeout=0";
constexpr auto kPastTheDeadline = std::chrono::milliseconds(550);

void expect_dead_path(const Error& reason) {
  EXPECT_EQ(reason.code(), Errc::unreachable) << reason;
  EXPECT_TRUE(mentions(reason, "was acknowledged"));
}

TEST_F(RdmaStall, ADeadPathIsNoticedOnADeviceThatRetriesForEver) {
  Pair pair(lossy_server(), lossy_client(kImpatient));
  standin::set_behaviour({.blocked = true, .retry_for_ever = true});
  send(pair.dialled, numbered(0, 4 * kKilobyte));
  expect_dead_path(pair.client.await(Event::reset).reason);
}

TEST_F(RdmaStall, ADeadPathIsNoticedBehindARequestThatAskedForNoCompletion) {
  Pair pair(lossy_server(), lossy_client(kImpatient));
  // Of small messages in quick succession, only every eighth asks for one.
  uint64_t completions = 0;
  await([&] {
    completions = standin::counters().send_completions;
    send(pair.dialled, numbered(0, 0, kFast));
    pair.server.receive();
    return standin::counters().send_completions == completions;
  });
  standin::set_behaviour({.blocked = true, .retry_for_ever = true});
  send(pair.dialled, numbered(0, 0, kFast));
  expect_dead_path(pair.client.await(Event::reset).reason);
}

TEST_F(RdmaStall, RequestsThatAskedForNoCompletionDoNotCondemnAPathThatWorks) {
  Pair pair(lossy_server(kImpatient), lossy_client(kImpatient));
  for (int round = 0; round < 3; ++round) {
    pair.client.round_trip(pair.dialled);
  }
  std::this_thread::sleep_for(kPastTheDeadline);
  pair.client.round_trip(pair.dialled);
  EXPECT_EQ(pair.dialled->stats().counters.faults, 0U);
}

TEST_F(RdmaStall, TimeForWhichTheWorkerWasFrozenIsNotHeldAgainstThePath) {
  Pair pair(lossy_server(), lossy_client(kImpatient));
  const Gate worker;
  // As when a whole virtual machine stops: the request is still on its way afterwards.
  pair.dialled->post([&, freeze = worker.barrier()]() mutable {
    standin::set_behaviour({.hold_delivery = true});
    send(pair.dialled, numbered(0, 4 * kKilobyte));
    pair.dialled->post(std::move(freeze));
  });
  worker.await_arrival();
  std::this_thread::sleep_for(kPastTheDeadline);
  const Tally released;
  pair.dialled->post([&, released] {
    pair.dialled->post([released] {
      standin::set_behaviour({});
      released();
    });
  });
  worker.open();
  released.await();
  pair.client.round_trip(pair.dialled);
  pair.server.receive_range(0, 1, 4 * kKilobyte);
}

TEST_F(RdmaStall, TrafficResumesWholeAfterAReceiverWasNotReady) {
  for (const std::string srq : {"true", "false"}) {
    const std::string options = "ms_async_rdma_support_srq=" + srq;
    Pair pair(lossy_server(options), lossy_client(options));
    const Load load(pair.client, {pair.dialled});
    for (int round = 0; round < 3; ++round) {
      load.advance();
      standin::set_behaviour({.receivers = standin::Receivers::late});
      await([] { return standin::counters().rnr_events > 0; });
      standin::set_behaviour({});
      standin::take_rnr_events();
    }
    load.advance();
    load.finish();
    EXPECT_EQ(pair.dialled->stats().counters.faults, 0U);
  }
}

}  // namespace
}  // namespace msgr::test
