// What a library on top of msgr relies on: the worker's hooks, dial_again() and attachments.

#include <gtest/gtest.h>

#include "test/msgr/messenger/fixture/HookLog.h"

namespace msgr::test {
namespace {

TEST(FastClose, ComesOnceAndLastAfterMarkDownOrShutdown) {
  for (const bool shutdown : {false, true}) {
    HookLog log;
    Node client({.policy = Policy::lossless_client(),
                 .options = "ms_initial_backoff=1000 ms_max_backoff=1000",
                 .start = Start::manually});
    log.start(client);
    const ConnectionRef connection = client->connect_to(EntityType::osd, {unused_address()});
    client.await(Event::refused);  // A dial that failed later would close it ahead of its mail.
    const Gate gate;
    connection->post(gate.barrier());
    gate.await_arrival();
    send(connection, numbered(1), log.tagged(1));
    connection->post(log.note("posted"));
    shutdown ? client->shutdown() : connection->mark_down();
    connection->mark_down();
    gate.open();
    client.stop();
    EXPECT_EQ(log.lines.all(), (Lines{"posted", "1 not_sent", "unsent 1", "close"}));
  }
}

TEST(FastClose, StillFindsTheUserStateAndMayDialAgain) {
  LoggedPair pair(true);
  const Recorder<ConnectionRef> successors;
  pair.dialled->set_user_state(std::make_shared<int>());
  pair.dialled->post([&] {
    pair.log.on_close = [successors](const ConnectionRef& closed) {
      if (closed->user_state<int>()) {
        successors(closed->dial_again());
      }
    };
  });
  await_flush(pair.dialled);
  pair.client.cable().cut();
  const ConnectionRef successor = pair.client.round_trip(successors.first());
  EXPECT_NE(successor, pair.dialled);
  EXPECT_EQ(successor, pair.client.connect_to(pair.server));
  EXPECT_EQ(successor, pair.dialled->dial_again());
  EXPECT_EQ(successor, successor->dial_again());
  pair.client.stop();
  EXPECT_EQ(pair.log.lines.all(), (Lines{"close", "close"}));
}

TEST(FastClose, DoesNotComeForAConnectionThatWasBornClosed) {
  HookLog log;
  Node client({.start = Start::manually});
  log.start(client);
  client->connect_to(EntityType::osd, {any_port()})->mark_down();
  client.stop();
  EXPECT_EQ(log.lines.all(), Lines{});
}

TEST(FastRemoteReset, FollowsTheDiscardedQueueAndSeesTheNewSession) {
  LoggedPair pair(false);
  const SessionId before = pair.dialled->session();
  pair.client.cable().black_hole();
  send(pair.dialled, numbered(1), pair.log.tagged(1));
  await_flush(pair.dialled);
  pair.server.cable().stall(Cable::Sockets::all);
  pair.accepted->mark_down();
  pair.client.cable().cut();
  await([&] { return !pair.dialled->is_connected(); });
  send(pair.dialled, numbered(2), pair.log.tagged(2));
  await_flush(pair.dialled);
  pair.server.cable().stall(Cable::Sockets::none);
  EXPECT_EQ(pair.log.lines.await(4), (Lines{"1 unknown", "2 not_sent", "unsent 2", "restart"}));
  EXPECT_NE(pair.log.sessions.first(), before);

  send(pair.dialled, numbered(3), {.session = before, .tag = 3});
  EXPECT_EQ(pair.log.lines.await(5).back(), "unsent 3");
}

TEST(AnswersCalls, ShowsOnlyIfBothEndsDo) {
  for (const auto& [at_server, at_client] : {std::pair(true, true), {true, false}, {false, true}}) {
    HookLog server_log;
    HookLog client_log;
    server_log.answers_calls = at_server;
    client_log.answers_calls = at_client;
    NodeOptions options = osd();
    options.start = Start::manually;
    Node server(options);
    Node client({.start = Start::manually});
    must(server->bind(BindOptions{.addresses = {any_port()}}));
    server_log.start(server);
    client_log.start(client);
    EXPECT_EQ(client.round_trip(client.connect_to(server))->info().calls, at_server && at_client);
    EXPECT_EQ(server.await(Event::accept).connection->info().calls, at_server && at_client);
    EXPECT_EQ(client->loopback()->info().calls, at_client);
  }
}

TEST(AnswersCalls, IsForOneDispatcher) {
  std::array<HookLog, 2> logs;
  Node node({.start = Start::manually});
  for (HookLog& log : logs) {
    log.answers_calls = true;
    node->add_dispatcher_tail(log);
  }
  EXPECT_TRUE(mentions(node->start(), "ms_answers_calls()"));
}

TEST(DialAgain, KeepsTheOptions) {
  Pair pair;
  const ConnectionRef anonymous = pair.client.connect_to(pair.server, {.anonymous = true});
  anonymous->mark_down();
  EXPECT_NE(pair.client.round_trip(anonymous->dial_again()), pair.dialled);

  const ConnectionRef hurried = pair.client->connect_to(EntityType::osd, {unused_address()},
                                                        {.deadline = std::chrono::milliseconds(1)});
  await_state(hurried, ConnectionState::closed);
  const ConnectionRef again = hurried->dial_again();
  await_state(again, ConnectionState::closed);
  EXPECT_NE(again, hurried);
}

TEST(DialAgain, ReachesAPeerThatHadDialledIfThePolicyDials) {
  Pair peers(osd({Policy::lossless_peer()}, 0), osd({Policy::lossless_peer()}, 1));
  peers.dialled->mark_down();
  peers.accepted->mark_down();
  peers.server.round_trip(peers.accepted->dial_again());

  Pair pair;
  pair.accepted->mark_down();
  const ConnectionRef refused = pair.accepted->dial_again();
  EXPECT_EQ(refused->state(), ConnectionState::closed);
  EXPECT_TRUE(mentions(refused->last_error(), "never dials"));
}

TEST(DialAgain, FollowsTheMessengersLife) {
  std::optional<Node> node(std::in_place, NodeOptions{.start = Start::manually});
  const ConnectionRef early = (*node)->loopback();
  EXPECT_EQ(early->dial_again()->last_error().code(), Errc::wrong_state);
  must((*node)->start());
  const ConnectionRef first = early->dial_again();
  first->mark_down();
  const ConnectionRef second = node->round_trip(first->dial_again());
  EXPECT_EQ(second, (*node)->loopback());
  const TimePoint before = second->now();
  node.reset();
  EXPECT_EQ(second->dial_again()->last_error().code(), Errc::closed);
  EXPECT_GE(second->now(), before);
}

TEST(Attachment, TheFirstOfRacingThreadsStaysAsLongAsTheObject) {
  std::optional<Node> node(std::in_place);
  ConnectionRef connection = (*node)->loopback();
  std::array<char, 100> keys{};
  EXPECT_EQ(connection->attach(keys.data(), nullptr), nullptr);
  const auto life = std::make_shared<int>();
  std::array<std::array<void*, keys.size()>, 2> found{};
  const auto attach_all = [&](size_t side) {
    for (size_t i = 0; i < keys.size(); ++i) {
      found[side][i] = connection->attach(&keys[i], std::make_shared<std::shared_ptr<int>>(life));
    }
  };
  std::thread other(attach_all, 1);
  attach_all(0);
  other.join();
  EXPECT_EQ(found[0], found[1]);
  node.reset();
  for (size_t i = 0; i < keys.size(); ++i) {
    EXPECT_EQ(connection->attachment(&keys[i]), found[0][i]);
  }
  EXPECT_EQ(connection->attachment(&found), nullptr);
  EXPECT_EQ(life.use_count(), 1 + keys.size());
  connection.reset();
  EXPECT_EQ(life.use_count(), 1);
}

TEST(AllocateMessage, GivesAFrontOfAnySizeThatMayOutliveIt) {
  Pair pair;
  for (const size_t size : {0, 1, 112, 113, 4096, 4097, 100'000}) {
    MessagePtr message = allocate_message(kQueued, size);
    ASSERT_EQ(message->front.buffers().size(), size > 0 ? 1U : 0U);
    const Buffer front = message->front.contiguous();
    ASSERT_EQ(front.size(), size);
    std::ranges::copy(pattern(size, 5).bytes(), front.data());
    send(pair.dialled, std::move(message));
    EXPECT_EQ(pair.server.receive()->front, pattern(size, 5));
    EXPECT_EQ(BufferList(front), pattern(size, 5));
  }
}

}  // namespace
}  // namespace msgr::test
