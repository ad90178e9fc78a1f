// Features that meet: pauses with closes, throttles with the dispatch queue, callbacks with faults.

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

TEST(Corner, AHandlerThatPausedForRoomHearsWhenTheConnectionCloses) {
  Pair pair = lossless_pair("ms_send_queue_bytes=10K");
  pair.client.cable().stall(Cable::Sockets::all);
  send(pair.accepted, numbered(0, 8000));
  ASSERT_EQ(pair.accepted->send_message(numbered(1, 8000)).error.code(), Errc::queue_full);
  pair.accepted->pause_delivery();
  pair.accepted->mark_disposable();
  pair.server.cable().cut();
  await_state(pair.accepted, ConnectionState::closed);
  EXPECT_EQ(pair.server.await(Event::send_room).connection, pair.accepted);
}

TEST(Corner, AReleaseCallbackMaySendWhileItsSocketFaults) {
  std::vector<std::byte> memory(200'000);
  std::atomic<int> supplied = 0;
  Pair pair = lossless_pair("ms_type=async+posix");
  pair.server.set_hooks({.destination = [&](const IncomingMessage&) {
    return supplied++ > 0 ? Buffer()
                          : Buffer::wrap(memory, [&] { send(pair.accepted, numbered(7)); });
  }});
  pair.server.cable().cut_after_receiving(1000);
  send(pair.dialled, numbered(1, memory.size()));
  pair.server.receive_range(1, 2, memory.size());
  pair.client.receive_range(7, 8);
}

TEST(Corner, AFullDispatchQueueDoesNotHoldFastMessagesInAThrottlesLine) {
  Policy policy = Policy::stateless_server();
  policy.throttle_bytes = 10'000;
  Node server(osd({policy, "ms_dispatch_throttle_bytes=100"}));
  Node client;
  const ConnectionRef queued = client.round_trip(client.connect_to(server));
  const ConnectionRef accepted = server.await(Event::accept).connection;
  const ConnectionRef fast = client.round_trip(client.connect_to(server, {.anonymous = true}));
  send(fast, numbered(1, 9000, kFast));
  MessagePtr held = server.receive();
  send(queued, numbered(2, 5000));
  await([&] { return accepted->stats().waiting_for == "throttle_bytes"; });

  const Gate gate;
  server.block_dispatch(gate);
  send(server->loopback(), numbered(3));
  await([&] { return server->stats().dispatch_queue_bytes >= 100; });
  held.reset();
  await([&] { return accepted->stats().waiting_for == "ms_dispatch_throttle_bytes"; });
  send(fast, numbered(4, 100, kFast));
  server.receive_range(4, 5, 100);
  gate.open();
}

TEST(Corner, APeerDialledAsAnyTypeMayDialFirst) {
  const Address later = unused_address();
  Node first(osd({Policy::lossless_peer(), "ms_initial_backoff=1h ms_max_backoff=1h"}));
  // Without a deadline, a refusal that beat the messages would lead to standby and another dial.
  const ConnectionRef connection =
      first->connect_to(EntityType::any, later, {.deadline = std::chrono::hours(2)});
  send_range(connection, 0, 3);
  first.await(Event::refused);

  Node second(osd({.policy = Policy::lossless_peer(), .address = later}, 1));
  second.connect_to(first);
  second.receive_range(0, 3);
  EXPECT_EQ(first.await(Event::accept).connection, connection);
}

}  // namespace
}  // namespace msgr::test
