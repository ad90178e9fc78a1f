// Bulk queue pairs on a device that holds work back, or fails on demand.

#include <thread>

#include "test/msgr/rdma/Rig.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using standin::Work;

TEST(BulkFaults, ManyPiecesAreInFlightAtOnceAndNoneNeedsARemoteKey) {
  const Peers peers;
  ASSERT_TRUE(transfer(peers.near, peers.far, pattern(64_KiB, 1)));
  BufferList bytes;
  for (uint64_t piece = 0; piece < 4; ++piece) {
    bytes.append(stack_pattern(peers.client, 16_KiB, piece));
  }
  // No SEND completes, so none of them has waited for the one before.
  standin::set_behaviour({.hold_send_completions = true});
  EXPECT_TRUE(place(peers.near, peers.far, bytes, peers.server.stack().allocate(bytes.size())));
  standin::set_behaviour({});
  EXPECT_EQ(standin::counters().read_bytes + standin::counters().write_bytes, 0);
  const std::vector<standin::QpInfo> pairs = standin::queue_pairs();
  ASSERT_EQ(pairs.size(), 4);
  EXPECT_EQ(pairs[2].attr.qp_access_flags | pairs[3].attr.qp_access_flags, 0);
}

TEST(BulkFaults, AFailureOfAnyRequestEndsBothSocketsAndReleasesBothBuffers) {
  for (const bool registered : {true, false}) {
    for (const Work work : {Work::send, Work::receive}) {
      // The request, the answer, a step, a notice and the first three pieces.
      for (int nth = 1; nth <= 7; ++nth) {
        SCOPED_TRACE(testing::Message() << registered << static_cast<int>(work) << nth);
        const Peers peers;
        Release source;
        Release destination;
        standin::fail_work(work, IBV_WC_GENERAL_ERR, nth);
        peers.far.receive_into(destination.watch(peers.server.stack().allocate(1_MiB)));
        BufferList bytes;
        for (int piece = 0; piece < 3; ++piece) {
          bytes.append(registered ? stack_pattern(peers.client, 128_KiB, 1) : pattern(128_KiB, 1));
        }
        bytes.append(source.watch(stack_pattern(peers.client, 64_KiB, 2)));
        peers.near.send(std::exchange(bytes, {}));

        ASSERT_TRUE(peers.near.await_closed());
        ASSERT_TRUE(peers.far.await_closed());
        peers.near.drop_unsent();
        peers.far.destroy();
        ASSERT_TRUE(source.await());
        ASSERT_TRUE(destination.await());
        ASSERT_TRUE(eventually([] { return standin::counters().live.qps == 0; }));
      }
    }
  }
}

TEST(BulkFaults, AQueuePairThatEitherEndCannotOpenOnlyCostsCopies) {
  for (const char* verb : {"ibv_create_qp", "ibv_modify_qp"}) {
    // Modifying goes INIT, then the acceptor's INIT, RTR and RTS, then RTR and RTS.
    for (int nth = 1; nth <= (verb == std::string("ibv_create_qp") ? 2 : 6); ++nth) {
      SCOPED_TRACE(testing::Message() << verb << nth);
      const Peers peers;
      standin::fail_call({.verb = verb, .nth = nth});
      EXPECT_TRUE(transfer(peers.near, peers.far, pattern(300_KiB, 1)));
      EXPECT_EQ(standin::failed_call(), verb);
      EXPECT_TRUE(eventually([] { return standin::counters().live.qps == 2; }));
    }
  }
}

TEST(BulkFaults, ADialThatGetsNoAnswerOnlyCostsTimeAndCopies) {
  const Peers peers("ms_async_rdma_cm=true ms_async_rdma_path_timeout=2");
  standin::set_behaviour({.hold_connection_requests = true});
  EXPECT_TRUE(transfer(peers.near, peers.far, pattern(300_KiB, 1)));
  EXPECT_TRUE(eventually([] { return standin::counters().live.qps == 2; }));

  // The next try begins some 10 s later, and the stream does not wait for it to fail.
  const auto flows_while_dialling = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return transfer(peers.near, peers.far, pattern(300_KiB, 2)) &&
           peers.client.stack().stats().bulk_queue_pairs == 1 &&
           transfer(peers.near, peers.far, pattern(300_KiB, 3)) &&
           peers.client.stack().stats().bulk_queue_pairs == 1;
  };
  EXPECT_TRUE(eventually(flows_while_dialling, std::chrono::seconds(30)));
}

}  // namespace
}  // namespace msgr::test
