// Sessions that outlast their sockets, and what each message's outcome says.

#include <gtest/gtest.h>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

Pair peers_with(const Policy& policy) {
  return Pair(osd({.policy = policy, .cable = true}, 0), osd({.policy = policy, .cable = true}, 1));
}

/// Sends one message and waits for its acknowledgement, so that nothing is left queued.
void deliver(const ConnectionRef& connection, Node& receiver) {
  const Recorder<Outcome> outcomes;
  send(connection, numbered(1), {outcomes});
  receiver.receive_range(1, 2);
  EXPECT_EQ(outcomes.first(), Outcome::acknowledged);
}

void expect_no_resets(Node& one, Node& other) {
  for (Node* node : {&one, &other}) {
    EXPECT_EQ((*node)->connections().size(), 1U);
    node->settle();
    EXPECT_EQ(node->count(Event::reset), 0U);
    EXPECT_EQ(node->count(Event::remote_reset), 0U);

    EXPECT_EQ(node->unread(), 0U);
  }
}

TEST(Outcome, IsSentWhenLossyAndAcknowledgedBeforeProcessingWhenLossless) {
  for (const bool lossy : {true, false}) {
    Pair pair = lossy ? lossy_pair() : lossless_pair();
    const Gate gate;
    pair.server.block_dispatch(gate);
    const Recorder<Outcome> outcomes;
    for (const size_t size : {0, 100, 300'000}) {
      send(pair.dialled, numbered(size, size), {outcomes});
    }
    outcomes.await(3);
    await([&] { return pair.client->stats().send_queue_bytes == 0; });
    pair.client.stop();
    EXPECT_EQ(outcomes.all(), std::vector(3, lossy ? Outcome::sent : Outcome::acknowledged));
  }
}

TEST(Outcome, IsUnknownForWhatWasWrittenAndNeverAcknowledged) {
  Pair pair = lossless_pair();
  pair.server.cable().black_hole();
  const Recorder<Outcome> outcomes;
  send(pair.dialled, numbered(1), {outcomes});
  pair.server.receive_range(1, 2);
  pair.dialled->mark_down();
  EXPECT_EQ(outcomes.first(), Outcome::unknown);
}

TEST(Lossless, CutsAtEitherEndLoseAndRepeatNothing) {
  Pair pair = lossless_pair();
  const SessionId session = pair.accepted->session();
  for (uint64_t round = 0; round < 12; ++round) {
    const Cable& cable = round % 2 == 0 ? pair.client.cable() : pair.server.cable();
    const size_t size = round < 8 ? 500 : 100'000;
    round % 4 < 2 ? cable.cut_after_sending(size * (round + 1))
                  : cable.cut_after_receiving(size * (round + 1));
    send_range(pair.dialled, 0, 20, size, kFastEcho);
    pair.client.receive_range(0, 20, size);
  }
  EXPECT_EQ(pair.dialled->stats().counters.reconnects, 12U);
  EXPECT_GT(pair.client.counters().messages_replayed, 0U);
  EXPECT_EQ(pair.client.await(Event::connect, 13).connection, pair.dialled);
  EXPECT_EQ(pair.server.await(Event::accept, 13).connection, pair.accepted);
  EXPECT_EQ(pair.accepted->session(), session);
  expect_no_resets(pair.client, pair.server);
}

TEST(Lossless, MessagesWhoseAcksWereLostAreNotDispatchedAgain) {
  Pair pair = lossless_pair();
  pair.server.cable().black_hole();
  send_range(pair.dialled, 0, 100, 10);
  pair.server.receive_range(0, 100, 10);
  EXPECT_GT(pair.dialled->stats().send_queue_bytes, 0U);
  pair.client.cable().cut();
  send_range(pair.dialled, 100, 101);
  pair.server.receive_range(100, 101);
  await([&] { return pair.dialled->stats().send_queue_bytes == 0; });
}

TEST(Lossless, ADamagedMessageIsReplayed) {
  Pair pair = lossless_pair();
  pair.server.cable().corrupt_after_receiving(250'000);
  send_range(pair.dialled, 0, 5, 100'000);
  pair.server.receive_range(0, 5, 100'000);
  EXPECT_EQ(pair.accepted->last_error().code(), Errc::corrupt);
}

TEST(Lossless, AServerThatFailsBeforeItsIdentIsDialledAgain) {
  Node server(osd({.policy = Policy::lossless_peer(), .cable = true}, 0));
  Node client(osd({Policy::lossless_peer()}, 1));
  server.set_hooks({.authorize = [&, dials = Tally()](const ConnectionInfo& /*peer*/) {
    if (dials.count() == 0) {
      server.cable().cut_after_sending(0);
    }
    dials();
    return Error();
  }});
  const ConnectionRef connection = client.connect_to(server);
  send_range(connection, 0, 10, 100, kEcho);
  client.receive_range(0, 10, 100);
  EXPECT_EQ(connection->stats().counters.faults, 1U);
  EXPECT_EQ(client.count(Event::reset), 0U);
}

TEST(Standby, PeersRestUntilEitherHasSomethingToSend) {
  Pair pair = peers_with(Policy::lossless_peer());
  const auto rest = [&] {
    pair.client.cable().cut();
    await_state(pair.dialled, ConnectionState::standby);
    await_state(pair.accepted, ConnectionState::standby);
  };
  rest();
  await([&] { return pair.server->stats().standby_sessions == 1; });
  deliver(pair.dialled, pair.server);
  rest();
  deliver(pair.accepted, pair.client);
  rest();
  pair.dialled->send_keepalive();
  await_state(pair.accepted, ConnectionState::ready);
  EXPECT_EQ(pair.server->stats().standby_sessions, 0U);
  expect_no_resets(pair.client, pair.server);
}

TEST(Standby, AStatefulServerKeepsItsQueueUntilTheClientReturns) {
  Pair pair(osd({Policy::stateful_server()}), {.policy = Policy::lossless_peer(), .cable = true});
  pair.client.cable().cut();
  await_state(pair.accepted, ConnectionState::standby);
  await_state(pair.dialled, ConnectionState::standby);
  send_range(pair.accepted, 0, 10, 100);
  pair.server.settle();
  EXPECT_EQ(pair.accepted->state(), ConnectionState::standby);
  pair.dialled->send_keepalive();
  pair.client.receive_range(0, 10, 100);
}

TEST(Standby, EndsAfterItsTimeoutOrWhenTooManyWait) {
  for (const auto& [option, code] : {std::pair("ms_standby_timeout=50ms", Errc::timed_out),
                                     std::pair("ms_max_standby_sessions=1", Errc::over_limit)}) {
    Pair pair(osd({Policy::stateful_server(), option}), {Policy::lossless_client()});
    pair.client.stop();
    await([&] { return !pair.accepted->is_connected(); });
    if (code == Errc::over_limit) {
      Node next({Policy::lossless_client()});
      next.round_trip(next.connect_to(pair.server))->mark_down();
    }
    const Record reset = pair.server.await(Event::reset);
    EXPECT_EQ(reset.connection, pair.accepted);
    EXPECT_EQ(reset.reason.code(), code);
  }
}

TEST(Standby, ADisposableConnectionEndsInstead) {
  Pair pair = peers_with(Policy::lossless_peer());
  pair.dialled->mark_disposable();
  deliver(pair.dialled, pair.server);
  pair.server.cable().cut();
  EXPECT_EQ(pair.client.await(Event::reset).connection, pair.dialled);
  await_state(pair.accepted, ConnectionState::standby);
  pair.accepted->mark_disposable();
  EXPECT_EQ(pair.server.await(Event::reset).connection, pair.accepted);
}

TEST(Restart, ARedialThatFindsANewPeerReportsItAndDiscardsTheQueue) {
  for (const auto& [ours, theirs] :
       {std::pair(Policy::lossless_client(), Policy::stateful_server()),
        std::pair(Policy::lossless_peer(), Policy::lossless_peer()),
        std::pair(Policy::lossless_peer_reuse(), Policy::lossless_peer_reuse())}) {
    SCOPED_TRACE(testing::Message() << "standby " << ours.standby << ", check " << ours.resetcheck);
    Pair pair(osd({.policy = theirs, .cable = true, .address = unused_address()}), osd({ours}, 1));
    const SessionId session = pair.dialled->session();
    const Recorder<Outcome> outcomes;
    pair.server.cable().black_hole();
    send(pair.dialled, numbered(1), {outcomes});
    pair.server.receive_range(1, 2);
    pair.server.stop();
    pair.client.await(Event::refused);
    send(pair.dialled, numbered(2), {outcomes});

    Node reborn(osd({.policy = theirs, .address = pair.server.address()}));
    EXPECT_EQ(pair.client.await(Event::remote_reset).connection, pair.dialled);
    EXPECT_NE(pair.dialled->session(), session);
    send(pair.dialled, numbered(3));
    EXPECT_EQ(outcomes.await(2), (std::vector{Outcome::unknown, Outcome::not_sent}));
    reborn.receive_range(3, 4);
    EXPECT_EQ(pair.client.counters().peer_restarts, 1U);
    EXPECT_EQ(pair.client.count(Event::reset), 0U);
  }
}

TEST(Restart, FollowsWhatWasReceivedAndRepliesToThatNeverReachTheNewPeer) {
  const Policy policy = Policy::lossless_peer();
  Pair pair(osd({policy}), osd({.policy = policy, .address = unused_address()}, 1));
  const SessionId session = pair.accepted->session();
  const Gate gate;
  pair.server.block_dispatch(gate);
  const Recorder<Outcome> outcomes;
  send(pair.dialled, numbered(1, 0, kEcho));
  send(pair.dialled, numbered(2), {outcomes});
  outcomes.await(1);
  pair.client.stop();
  await_state(pair.accepted, ConnectionState::standby);

  Node reborn(osd({.policy = policy, .address = pair.client.address()}, 1));
  send(reborn.connect_to(pair.server), numbered(3));
  await([&] { return pair.accepted->session() != session; });
  gate.open();
  EXPECT_EQ(pair.server.receive()->session(), session);
  const MessagePtr fresh = pair.server.receive();
  EXPECT_EQ(fresh->connection(), pair.accepted);
  std::vector<Event> events = pair.server.history();
  std::erase(events, Event::fast_accept);
  std::erase(events, Event::accept);
  EXPECT_EQ(events, (std::vector{Event::message, Event::remote_reset, Event::message}));

  send(pair.accepted, numbered(4), {.on_outcome = outcomes, .session = session});
  EXPECT_EQ(outcomes.await(2).back(), Outcome::not_sent);
  send(pair.accepted, numbered(5), {.session = fresh->session()});
  reborn.receive_range(5, 6);
}

TEST(Restart, AReturningPeerGetsTheOldQueueOnlyWithoutResetcheck) {
  for (const bool resetcheck : {false, true}) {
    Policy policy = Policy::stateful_server();
    policy.resetcheck = resetcheck;
    Pair pair(osd({policy}), {Policy::lossless_client()});
    pair.dialled->mark_down();
    await_state(pair.accepted, ConnectionState::standby);
    const Recorder<Outcome> outcomes;
    send(pair.accepted, numbered(1), {outcomes});
    pair.client.connect_to(pair.server);
    EXPECT_EQ(pair.server.await(Event::remote_reset).connection, pair.accepted);
    send(pair.accepted, numbered(2));
    pair.client.receive_range(resetcheck ? 2 : 1, 3);
    EXPECT_EQ(outcomes.first(), resetcheck ? Outcome::not_sent : Outcome::acknowledged);
  }
}

TEST(Race, PeersThatDialAndRedialAtOnceEndUpWithOneSession) {
  for (const Cable::Sockets stalled : {Cable::Sockets::all, Cable::Sockets::accepted}) {
    const NodeOptions options{.policy = Policy::lossless_peer(), .cable = true};
    Node left(osd(options, 0));
    Node right(osd(options, 1));
    ConnectionRef rightwards;
    ConnectionRef leftwards;
    for (uint64_t round = 0; round < 6; ++round) {
      left.cable().stall(stalled);
      right.cable().stall(stalled);
      rightwards = left.connect_to(right);
      leftwards = right.connect_to(left);
      send_range(rightwards, 0, 10, 100);
      send_range(leftwards, 0, 10, 100);
      await([&] { return left.cable().sockets() == 2 && right.cable().sockets() == 2; });
      (round % 2 == 0 ? left : right).cable().stall(Cable::Sockets::none);
      (round % 2 == 0 ? right : left).cable().stall(Cable::Sockets::none);
      left.receive_range(0, 10, 100);
      right.receive_range(0, 10, 100);

      await([&] { return left->stats().send_queue_bytes + right->stats().send_queue_bytes == 0; });
      await([&] { return left.cable().sockets() == 1 && right.cable().sockets() == 1; });
      left.cable().cut();
      await_state(rightwards, ConnectionState::standby);
      await_state(leftwards, ConnectionState::standby);
      await([&] { return left.cable().sockets() + right.cable().sockets() == 0; });
    }
    expect_no_resets(left, right);
  }
}

TEST(Race, ADialThatAwaitsTheBannerGivesWayToThePeers) {
  for (const uint32_t nonce : {1, 3}) {
    const auto at = [](uint32_t chosen) { return Address{.socket = test_ip(), .nonce = chosen}; };
    Node waiting(osd({.policy = Policy::lossless_peer(), .cable = true, .address = at(nonce)}, 0));
    Node peer(osd({.policy = Policy::lossless_peer(), .address = at(2)}, 1));
    waiting.cable().stall(Cable::Sockets::dialled);
    send_range(waiting.connect_to(peer), 0, 5);
    await([&] { return peer->stats().handshakes == 1; });
    const ConnectionRef connection = peer.connect_to(waiting);
    send_range(connection, 0, 5);
    // The lower address wins, so the peer may be told to wait for the stalled dial.
    await([&] { return connection->is_connected() || connection->last_error(); });
    waiting.cable().stall(Cable::Sockets::none);
    waiting.receive_range(0, 5);
    peer.receive_range(0, 5);
    expect_no_resets(waiting, peer);
  }
}

}  // namespace
}  // namespace msgr::test
