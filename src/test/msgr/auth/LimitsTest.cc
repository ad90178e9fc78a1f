// Each limit on what a peer can cost, on the stack under test.

#include "test/msgr/auth/KeyedCluster.h"
#include "test/msgr/auth/RawPeer.h"

namespace msgr::test {
namespace {

using protocol::Tag;

NodeOptions limited(const std::string& options, const Policy& policy = Policy::stateless_server()) {
  return osd({policy, options});
}

void expect_served(const Node& server, size_t data_bytes = 0) {
  Node honest;
  send(honest.connect_to(server), numbered(1, data_bytes, kEcho));
  honest.receive_range(1, 2, data_bytes);
}

TEST(Limits, TheDefaultsAreAsDocumented) {
  const Config config;
  EXPECT_EQ(config.get_uint("ms_max_message_bytes"), 256 * kMegabyte);
  EXPECT_EQ(config.get_uint("ms_max_handshake_frame_bytes"), 64 * kKilobyte);
}

TEST(Limits, AnOversizedMessageEndsALosslessSessionAndIsNotReplayed) {
  Pair pair(limited("ms_max_message_bytes=64K", Policy::stateful_server()),
            {Policy::lossless_client()});
  const Recorder<Outcome> outcome;
  send(pair.dialled, numbered(1, 64 * kKilobyte));
  pair.server.receive_range(1, 2, 64 * kKilobyte);
  send(pair.dialled, numbered(2, 64 * kKilobyte + 1), {.on_outcome = outcome});
  for (const Node* node : {&pair.server, &pair.client}) {
    const Error reason = node->await(Event::reset).reason;
    EXPECT_EQ(reason.code(), Errc::too_large);
    EXPECT_TRUE(mentions(reason, "ms_max_message_bytes"));
  }
  EXPECT_NE(outcome.first(), Outcome::acknowledged);
  EXPECT_EQ(pair.client.counters().messages_replayed, 0U);
}

TEST(Limits, ASenderThatMissedTheReasonStillDoesNotReplayForEver) {
  const Node server(limited("ms_max_message_bytes=64K", Policy::stateful_server()));
  Node client({.policy = Policy::lossless_peer(), .cable = true});
  const ConnectionRef connection = client.round_trip(client.connect_to(server));
  const Recorder<Outcome> outcome;
  client.cable().stall(Cable::Sockets::all);
  send(connection, numbered(1, 65 * kKilobyte), {.on_outcome = outcome});
  server.await(Event::reset);
  client.cable().cut();
  client.cable().stall(Cable::Sockets::none);
  EXPECT_NE(outcome.first(), Outcome::acknowledged);
  EXPECT_EQ(server.count(Event::reset), 1U);
}

TEST(Limits, LengthsThatOverflowASumAreRefused) {
  const Node server(osd());
  BareStack bare_stack;
  const std::string head = announcement_bytes(1).substr(sizeof(protocol::Preamble));
  bare_stack.dial(server.address().socket)
      .write(joining_bytes(server.address(), 1) +
             preamble_bytes(Tag::message, {sizeof(protocol::MessageHead), UINT32_MAX, 1, 1}) +
             head);
  EXPECT_EQ(server.await(Event::reset).reason.code(), Errc::too_large);
}

TEST(Limits, AnOversizedHandshakeFrameIsRefusedAtItsPreamble) {
  const Node server(limited("ms_max_handshake_frame_bytes=2K"));
  BareStack bare_stack;
  for (const uint32_t size : {2049U, UINT32_MAX}) {
    BareSocket& bare = bare_stack.dial(server.address().socket);
    bare.write(opening_bytes() + preamble_bytes(Tag::auth_request, {size}));
    EXPECT_TRUE(bare.closes());
    EXPECT_TRUE(mentions(server.log(),
                         std::to_string(size) + " bytes is over ms_max_handshake_frame_bytes"));
  }
}

TEST(Limits, NoMessageIsTakenBeforeTheIdent) {
  const Node server(osd());
  BareStack bare_stack;
  BareSocket& early = bare_stack.dial(server.address().socket);
  early.write(opening_bytes() + announcement_bytes(1000));
  RawPeer later(bare_stack, server.address());
  later.send_message(1, kQueued);
  EXPECT_TRUE(early.closes());
  EXPECT_TRUE(later.bare().closes());
  EXPECT_EQ(server.history(), std::vector<Event>());
}

TEST(Limits, ASocketCannotGuessForEver) {
  const Node server(osd());
  BareStack bare_stack;
  std::string guesses = opening_bytes();
  for (int count = 0; count < 100; ++count) {
    guesses += frame_bytes(protocol::AuthRequest{99, {ConnectionMode::crc}});
  }
  BareSocket& bare = bare_stack.dial(server.address().socket);
  bare.write(guesses);
  EXPECT_TRUE(bare.closes());
  EXPECT_TRUE(mentions(server.log(), "too many rounds"));
}

TEST(Limits, AHandshakeThatStopsAnywhereIsClosedInTime) {
  const Node server(limited("ms_connection_ready_timeout=200ms"));
  BareStack bare_stack;
  const std::string script = joining_bytes(server.address(), 1);
  std::vector<BareSocket*> stalled;
  for (const size_t size : {size_t{0}, size_t{10}, opening_bytes().size(), script.size() - 1}) {
    stalled.emplace_back(&bare_stack.dial(server.address().socket))->write(script.substr(0, size));
  }
  for (const BareSocket* bare : stalled) {
    EXPECT_TRUE(bare->closes());
  }
  await([&] { return server->stats().handshakes == 0; });
  EXPECT_EQ(server.history(), std::vector<Event>());
}

TEST(Limits, TheLongestSilentHandshakeMakesWayForOneThatWaits) {
  const Node server(limited("ms_max_handshakes=3 ms_async_op_threads=1"));
  BareStack bare_stack;
  std::vector<BareSocket*> silent;
  for (size_t count = 0; count < 5; ++count) {
    silent.emplace_back(&bare_stack.dial(server.address().socket))->read(1);
    EXPECT_LE(server->stats().handshakes, 3U);
  }
  EXPECT_TRUE(silent[0]->closes());
  EXPECT_TRUE(silent[1]->closes());
  EXPECT_FALSE(silent[2]->closed());
  expect_served(server);
}

TEST(Limits, AHandshakeThatTricklesMakesWayToo) {
  const Node server(
      limited("ms_max_handshakes=1 ms_async_op_threads=1 ms_connection_ready_timeout=1h"));
  BareStack bare_stack;
  BareSocket& slow = bare_stack.dial(server.address().socket);
  slow.write(opening_bytes() + preamble_bytes(Tag::auth_request, {60'000}));
  slow.read(1);
  const Node honest({.options = "ms_connection_ready_timeout=1h"});
  honest.connect_to(server);
  await([&] {
    slow.write("x");
    return slow.closed();
  });
  honest.await(Event::connect);
  EXPECT_TRUE(mentions(server.log(), "silent while others wait"));
}

TEST(Limits, AtTheLimitOfConnectionsANewPeerWaitsAndAnOldOneResumes) {
  const Node server(limited("ms_max_connections=1", Policy::stateful_server()));
  Node first({.policy = Policy::lossless_client(), .cable = true});
  const ConnectionRef held = first.round_trip(first.connect_to(server));
  Node second;
  const ConnectionRef waiting = second.connect_to(server);
  const Error reason = second.await(Event::refused).reason;
  EXPECT_EQ(reason.code(), Errc::over_limit);
  EXPECT_TRUE(mentions(reason, "ms_max_connections"));

  first.cable().cut();
  first.round_trip(held)->mark_down();
  server.await(Event::accept).connection->mark_down();
  second.round_trip(waiting);
}

/// Makes a session and leaves it.
ConnectionRef abandon_session(const Node& server, BareStack& bare_stack, uint32_t nonce) {
  RawPeer peer(bare_stack, server.address());
  peer.join(ident_for(client_address(nonce), server.address(), nonce));
  peer.bare().close();
  return server.await(Event::accept, nonce).connection;
}

TEST(Limits, TheOldestSessionInStandbyMakesWay) {
  const Node server(limited("ms_max_standby_sessions=2", Policy::stateful_server()));
  BareStack bare_stack;
  for (uint32_t nonce = 1; nonce <= 3; ++nonce) {
    await_state(abandon_session(server, bare_stack, nonce), ConnectionState::standby);
  }
  const Record reset = server.await(Event::reset);
  EXPECT_EQ(reset.connection, server.await(Event::accept).connection);
  EXPECT_TRUE(mentions(reset.reason, "ms_max_standby_sessions"));
  EXPECT_EQ(server->stats().standby_sessions, 2U);
}

TEST(Limits, AnAbsentPeersMessagesMakeWayForThoseOfOneThatIsThere) {
  Node server(limited("ms_total_send_queue_bytes=1M ms_connection_ready_timeout=1s",
                      Policy::stateful_server()));
  BareStack bare_stack;
  const ConnectionRef harmless = abandon_session(server, bare_stack, 1);
  const ConnectionRef absent = abandon_session(server, bare_stack, 2);
  await_state(absent, ConnectionState::standby);
  await_state(harmless, ConnectionState::standby);
  send(harmless, numbered(1, 100));
  send(absent, numbered(1, kMegabyte - 2 * kKilobyte));

  Node client({.policy = Policy::lossless_client(), .cable = true});
  send(client.connect_to(server), numbered(1));
  const ConnectionRef present = server.receive()->connection();
  // One message at a time is all that is left for it.
  client.cable().stall(Cable::Sockets::all);
  send(present, numbered(1, 10 * kKilobyte));
  EXPECT_EQ(present->send_message(numbered(2, 10 * kKilobyte)).error.code(), Errc::queue_full);

  const Record reset = server.await(Event::reset);
  EXPECT_EQ(reset.connection, absent);
  EXPECT_TRUE(mentions(reset.reason, "ms_total_send_queue_bytes"));
  server.await(Event::send_room);
  send(present, numbered(2));
  client.cable().stall(Cable::Sockets::none);
  client.receive_range(1, 2, 10 * kKilobyte);
  client.receive_range(2, 3);
  await_state(harmless, ConnectionState::standby);
}

TEST(Limits, ASessionLeavesStandbyByAge) {
  const Node server(limited("ms_standby_timeout=50ms", Policy::stateful_server()));
  BareStack bare_stack;
  abandon_session(server, bare_stack, 1);
  EXPECT_TRUE(mentions(server.await(Event::reset).reason, "ms_standby_timeout"));
  await([&] { return server->stats().connections == 0; });
}

TEST(Limits, MemoryForMessagesThatHaveNotArrivedComesFromOneBudget) {
  const Tally reserved;
  Node server(limited("ms_receive_budget_bytes=16M"));
  server.set_hooks({.destination = [reserved](const IncomingMessage& incoming) {
    if (incoming.data_bytes == 3 * kMegabyte) {
      reserved();
    }
    return BufferList();
  }});
  BareStack bare_stack;
  for (uint32_t nonce = 1; nonce <= 6; ++nonce) {
    bare_stack.dial(server.address().socket)
        .write(joining_bytes(server.address(), nonce) + announcement_bytes(3 * kMegabyte));
  }
  // Messages of this size may use half the budget.
  await([&] { return server.counters().receive_budget_stalls == 4; });
  expect_served(server, 200 * kKilobyte);
  reserved.await(2);
  EXPECT_EQ(reserved.count(), 2U);
}

TEST(Limits, APeerThatTricklesKeepsItsShareOfTheBudgetOnlyUntilAnotherWaits) {
  Node server(limited("ms_receive_budget_bytes=16M ms_receive_stall_timeout=600ms"));
  BareStack bare_stack;
  BareSocket& slow = bare_stack.dial(server.address().socket);
  slow.write(joining_bytes(server.address(), 1) + announcement_bytes(8 * kMegabyte));
  const auto trickle_until = [&slow](const std::function<bool()>& condition) {
    await([&] {
      slow.write("x");
      return condition();
    });
  };
  const Tally timeouts_passed;
  ASSERT_TRUE(server.await(Event::accept)
                  .connection->post_after(std::chrono::milliseconds(1500), timeouts_passed));
  trickle_until([&] { return timeouts_passed.count() > 0 || slow.closed(); });
  ASSERT_EQ(server.count(Event::reset), 0U);

  const Node honest;
  send(honest.connect_to(server), numbered(1, kMegabyte));
  trickle_until([&] { return slow.closed(); });
  EXPECT_TRUE(mentions(server.await(Event::reset).reason, "others wait for memory"));
  server.receive_range(1, 2, kMegabyte);
}

TEST(Limits, APeerThatStopsInMidMessageLosesItsShareOfTheBudget) {
  const Node server(limited("ms_receive_budget_bytes=16M ms_receive_stall_timeout=300ms"));
  BareStack bare_stack;
  for (uint32_t nonce = 1; nonce <= 2; ++nonce) {
    bare_stack.dial(server.address().socket)
        .write(joining_bytes(server.address(), nonce) + announcement_bytes(8 * kMegabyte));
    EXPECT_TRUE(mentions(server.await(Event::reset, nonce).reason, "ms_receive_stall_timeout"));
  }
  EXPECT_EQ(server.counters().receive_budget_stalls, 0U);
}

TEST(Limits, APutWithNoKeyIsTurnedDownAtItsHeader) {
  const Node server(limited("ms_receive_stall_timeout=1h"));
  protocol::FrameWriter writer;
  writer.write_banner({protocol::kRevision1 | protocol::kRemoteAccess, protocol::kRevision1});
  const size_t banner_bytes = writer.pending_bytes();
  const std::string banner = std::exchange(writer.output(), {}).to_string();

  const BufferList none;
  const BufferList data = Buffer::copy_of(std::string(size_t{256} << 10U, 'x'));
  Encoder head;
  head.put(uint8_t{1}, uint64_t{7}, uint64_t{0}, uint64_t{data.size()});
  writer.write_frame(Tag::remote_access, head.bytes(), {&none, &none, &data});

  BareStack bare_stack;
  bare_stack.dial(server.address().socket)
      .write(banner + joining_bytes(server.address(), 1).substr(banner_bytes) +
             writer.output().to_string().substr(0, 100));
  EXPECT_EQ(server.await(Event::reset).reason.code(), Errc::stale_key);
}

TEST(Limits, APeersTextIsEscapedAndItsLinesAreRationed) {
  const Node server(osd());
  BareStack bare_stack;
  constexpr size_t kSockets = 120;
  const auto began = std::chrono::steady_clock::now();
  for (size_t count = 0; count < kSockets; ++count) {
    BareSocket& bare = bare_stack.dial(server.address().socket);
    bare.write("\x1b[2J\n\xff\r!");
    ASSERT_TRUE(bare.closes());
  }
  const std::string log = server.log();
  const auto seconds =
      std::chrono::ceil<std::chrono::seconds>(std::chrono::steady_clock::now() - began);
  EXPECT_TRUE(mentions(log, R"(\x1b[2J\x0a\xff\x0d!)"));
  EXPECT_EQ(log.find_first_of("\x1b\xff\r"), std::string::npos);
  EXPECT_LE(std::ranges::count(log, '\n'), 50 + 5 * seconds.count());
}

}  // namespace
}  // namespace msgr::test
