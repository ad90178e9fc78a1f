// Bulk and one-sided transfers on a device that checks what soft-RoCE does not, or fails on demand.

#include <set>

#include "test/msgr/rdma/Rig.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using standin::Work;

TEST(StrictWindows, ARevokedKeyIsNotGivenOutAgainThoughTheDriverReusesItsIndex) {
  standin::set_behaviour({.reuse_window_indexes = true});
  Peers peers;
  const Buffer memory = stack_pattern(peers.server, 4_KiB, 1);
  std::set<uint32_t> keys;
  for (int round = 0; round < 600; ++round) {
    const RemoteToken token = *result_of(expose(peers.far, memory, Access::write));
    ASSERT_TRUE(keys.insert(token.key).second) << round;
    ASSERT_EQ(code_of(revoke(peers.far, token)), Errc::ok);
  }
}

TEST(StrictWindows, NoneStaysBoundOnceItsOfferHasBeenPulled) {
  const Peers peers(kWithOffers);
  for (int round = 0; round < 300; ++round) {  // More often than a key's tag can count.
    ASSERT_TRUE(transfer(peers.near, peers.far, stack_pattern(peers.client, 64_KiB, round)));
  }
  EXPECT_EQ(standin::counters().read_bytes, 300 * 64_KiB);
  EXPECT_TRUE(eventually([] { return standin::counters().bound_windows == 0; }));
}

TEST(StrictWindows, ADeviceWithoutThemSendsAndCannotExpose) {
  standin::set_devices({{.has_windows = false, .max_inline_bytes = 0, .max_sge = 1}});
  const Peers peers;
  const Buffer bytes = stack_pattern(peers.client, 1_MiB, 1);
  EXPECT_TRUE(place(peers.near, peers.far, bytes, peers.server.stack().allocate(1_MiB)));
  EXPECT_EQ(standin::counters().read_bytes, 0);
  EXPECT_EQ(result_of(expose(peers.near, bytes, Access::read)).error().code(), Errc::not_supported);
}

TEST(TransferFaults, AFailureAtAnyStepOfAPullEndsBothSocketsAndReleasesBothBuffers) {
  for (const bool registered : {true, false}) {
    for (const Work work : {Work::bind, Work::send, Work::receive, Work::read, Work::invalidate}) {
      for (const int nth : {1, 2}) {
        SCOPED_TRACE(testing::Message()
                     << registered << " " << static_cast<int>(work) << " " << nth);
        const Peers peers(kWithOffers);
        Release source;
        Release destination;
        standin::fail_work(work, IBV_WC_GENERAL_ERR, nth);
        peers.far.receive_into(destination.watch(peers.server.stack().allocate(512_KiB)));
        BufferList bytes;
        for (int piece = 0; piece < 2; ++piece) {
          bytes.append(registered ? stack_pattern(peers.client, 256_KiB, 1) : pattern(256_KiB, 1));
        }
        bytes.append(source.watch(stack_pattern(peers.client, 64_KiB, 2)));
        peers.near.send(std::exchange(bytes, {}));

        ASSERT_TRUE(peers.near.await_closed());
        ASSERT_TRUE(peers.far.await_closed());
        peers.near.drop_unsent();
        peers.far.destroy();
        EXPECT_TRUE(source.await());
        EXPECT_TRUE(destination.await());
        EXPECT_TRUE(eventually([] { return standin::counters().live.windows == 0; }));
      }
    }
  }
}

TEST(TransferFaults, AFailedOneSidedRequestFailsItsOperationAndThoseBehindIt) {
  for (const Work work : {Work::write, Work::read, Work::bind}) {
    const Peers peers;
    const RemoteToken token =
        *result_of(expose(peers.far, peers.server.stack().allocate(2_MiB), Access::read_write));
    standin::fail_work(work, IBV_WC_GENERAL_ERR);
    std::future<Result<RemoteToken>> exposed;
    std::future<Error> written;
    std::future<Error> read;
    run_on(peers.near.worker(), [&] {
      exposed = expose(peers.near, peers.client.stack().allocate(4_KiB), Access::read);
      written = put(peers.near, token, 0, pattern(2_MiB, 1));
      read = get(peers.near, token, 0, Buffer::allocate(2_MiB));
    });
    EXPECT_EQ(static_cast<bool>(result_of(std::move(exposed))), work != Work::bind);
    EXPECT_EQ(code_of(std::move(written)) == Errc::ok, work == Work::read);
    EXPECT_EQ(code_of(std::move(read)), Errc::device_failed);
    EXPECT_TRUE(peers.far.await_closed());
  }
}

TEST(TransferFaults, AWindowOrAPinThatIsRefusedOnlyCostsACopy) {
  for (const char* verb : {"ibv_alloc_mw", "ibv_reg_mr"}) {
    const Peers peers(kWithOffers);
    standin::fail_call({.verb = verb, .times = 1000});
    EXPECT_TRUE(place(peers.near, peers.far, stack_pattern(peers.client, 1_MiB, 1),
                      peers.server.stack().allocate(1_MiB)));
    EXPECT_EQ(standin::failed_call(), verb);
    EXPECT_EQ(standin::counters().read_bytes, 0);
    standin::fail_call({.times = 0});
  }
}

TEST(TransferFaults, RevokingEndsTheSocketIfTheWindowCannotBeFreed) {
  const Peers peers;
  const RemoteToken token =
      *result_of(expose(peers.far, peers.server.stack().allocate(4_KiB), Access::write));
  standin::kill_device("standin0", standin::Destroys::fail);
  EXPECT_EQ(code_of(revoke(peers.far, token)), Errc::ok);
  EXPECT_TRUE(peers.far.await_closed());
  EXPECT_TRUE(eventually([&] { return peers.server.stack().stats().quarantined_bytes >= 4_KiB; }));
}

TEST(TransferFaults, RetriesThatRunOutAfterACloseHasGotThroughDoNotBlameThePath) {
  const Peers peers;
  peers.far.set_receiving(false);  // So that it does not close too.
  standin::set_behaviour({.hold_send_completions = true});
  const uint64_t sent_bytes = standin::counters().send_bytes;
  peers.near.close();
  ASSERT_TRUE(eventually([&] { return standin::counters().send_bytes > sent_bytes; }));
  // Two messages call for feedback. Its failure comes together with the completion of the end.
  run_on(peers.near.worker(), [&] {
    peers.far.send(pattern(64, 1));
    peers.far.send(pattern(64, 2));
    EXPECT_TRUE(eventually([&] { return peers.far.taken_bytes() == 128; }));
    standin::fail_work(Work::send, IBV_WC_RETRY_EXC_ERR);
  });
  ASSERT_TRUE(eventually([] { return standin::counters().live.qps == 0; }));
  EXPECT_EQ(standin::counters().forced_failures, 1);
  EXPECT_EQ(code_of(put(peers.far, {}, 0, pattern(1, 1))), Errc::connection_lost);
}

TEST(TwoDevices, ABufferReceivedOnOneIsSentOnTheOtherWithNoCopy) {
  standin::set_devices({{}, {.name = "standin1", .ports = {{.gids = {{0, "127.0.0.2"}}}}}});
  Peers peers;
  const Buffer received = peers.server.stack().allocate(1_MiB);
  ASSERT_TRUE(place(peers.near, peers.far, stack_pattern(peers.client, 1_MiB, 1), received));

  const SocketAddress second = *SocketAddress::parse("127.0.0.2");
  Listener& replicas = peers.client.listen(second);
  replicas.start();
  for (int replica = 0; replica < 2; ++replica) {
    Probe& out = peers.server.make_socket({.peer = replicas.address(), .source = second});
    out.start();
    ASSERT_TRUE(out.await_connected());
    EXPECT_TRUE(place(out, replicas.next(), received, peers.client.stack().allocate(1_MiB)));
  }
  EXPECT_EQ(standin::queue_pairs().back().device, "standin1");
  EXPECT_EQ(copied_bytes(peers.server) + copied_bytes(peers.client), 0);
}

}  // namespace
}  // namespace msgr::test
