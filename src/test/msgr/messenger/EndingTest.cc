// Ending connections and messengers, from every place and at every time.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <optional>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

/// Keeps echoes going round on `connection` for as long as it lasts.
void keep_busy(Node& client, const ConnectionRef& connection, const Tally& answers) {
  client.set_hooks({.message = [answers](MessagePtr& answer) {
    const ConnectionRef source = answer->connection();
    answer->type = answer->tid % 2 == 0 ? kEcho : kFastEcho;
    answers();
    std::ignore = source->send_message(std::move(answer));
  }});
  send_range(connection, 0, 8, 100, kEcho);
  send_range(connection, 8, 9, 70'000, kEcho);
  answers.await(answers.count() + 30);
}

TEST(MarkDown, ClosesAtOnceAndOnlyThePeerGetsAReset) {
  Pair pair;
  const Recorder<std::thread::id> done;
  pair.dialled->mark_down([done] { done(std::this_thread::get_id()); });
  EXPECT_EQ(pair.dialled->state(), ConnectionState::closed);
  const SendResult result = pair.dialled->send_message(numbered(1));
  EXPECT_EQ(result.error.code(), Errc::closed);
  EXPECT_TRUE(result.message);
  EXPECT_NE(pair.client.connect_to(pair.server), pair.dialled);
  EXPECT_EQ(done.first(), pair.client.await(Event::connect).thread);
  EXPECT_EQ(pair.dialled->last_error().code(), Errc::closed);
  EXPECT_EQ(pair.server.await(Event::reset).connection, pair.accepted);

  const Tally again;
  pair.dialled->mark_down(again);
  again.await();
  EXPECT_EQ(pair.client.count(Event::reset), 0U);
}

TEST(MarkDown, FindsARegisteredClientByAddressAndAllOfThemAtOnce) {
  Pair pair(osd({Policy::stateless_registered_server()}));
  Node second;
  Node third;
  const ConnectionRef spared = second.round_trip(second.connect_to(pair.server));
  third.round_trip(third.connect_to(pair.server));
  pair.server->mark_down(pair.client->addresses());
  pair.client.await(Event::reset);
  second.round_trip(spared);

  pair.server->mark_down_all();
  EXPECT_TRUE(pair.server->connections().empty());
  second.await(Event::reset);
  third.await(Event::reset);
  third.round_trip(third.connect_to(pair.server));
  EXPECT_EQ(pair.server.count(Event::reset), 0U);
}

TEST(MarkDown, DiscardsWhatAwaitsDispatch) {
  Pair pair;
  const Gate gate;
  pair.server.block_dispatch(gate);
  send_range(pair.dialled, 0, 10, 100);
  await([&] { return pair.accepted->stats().counters.messages_received == 10; });
  const Tally done;
  pair.accepted->mark_down(done);
  gate.open();
  done.await();
  pair.server.settle();
  EXPECT_EQ(pair.server.unread(), 0U);
  await([&] { return pair.server->stats().dispatch_queue_bytes == 0; });
}

TEST(MarkDown, NothingIsDispatchedAfterItsCompletion) {
  std::atomic<bool> done = false;
  Node server(osd());
  server.set_hooks({.message = [&](MessagePtr& /*message*/) { EXPECT_FALSE(done); }});
  Node client;
  for (size_t round = 1; round <= 3; ++round) {
    done = false;
    keep_busy(client, client.connect_to(server), {});
    server.await(Event::accept, round).connection->mark_down([&] { done = true; });
    client.await(Event::reset, round);
    await([&] { return done.load(); });
    server.settle();
  }
}

TEST(MarkDown, FromAHandlerStopsTheVeryNextMessage) {
  for (const uint16_t type : {kQueued, kFast}) {
    Node server(osd());
    server.set_hooks({.message = [](MessagePtr& message) { message->connection()->mark_down(); }});
    Node client({.cable = true});
    client.cable().stall(Cable::Sockets::all);
    send_range(client.connect_to(server), 0, 50, 10, type);
    client.cable().stall(Cable::Sockets::none);
    client.await(Event::reset);
    server.stop();
    EXPECT_EQ(server.unread(), 1U);
  }
}

TEST(MarkDown, WorksFromEachConnectAndAcceptCallback) {
  for (const Event when :
       {Event::fast_connect, Event::connect, Event::fast_accept, Event::accept}) {
    Node server(osd());
    Node client;
    for (Node* node : {&server, &client}) {
      node->set_hooks({.event = [when](const Record& record) {
        if (record.event == when) {
          record.connection->mark_down();
        }
      }});
    }
    const ConnectionRef connection = client.connect_to(server);
    await([&] { return static_cast<bool>(connection->last_error()); });
    connection->mark_down();
    server.await(Event::fast_accept);
    await([&] { return server->connections().empty(); });
  }
}

TEST(MarkDown, HandlersMayCloseEachOthersConnectionsUnderOneLock) {
  for (int round = 0; round < 3; ++round) {
    std::mutex lock;
    Node server(osd());
    server.set_hooks(
        {.message =
             [&](MessagePtr& message) {
               const std::lock_guard held(lock);
               for (const ConnectionRef& other : server->connections()) {
                 if (other != message->connection()) {
                   other->mark_down([&] { const std::lock_guard again(lock); });
                 }
               }
             },
         .event = [&](const Record& /*record*/) { const std::lock_guard held(lock); }});
    Node client;
    std::vector<ConnectionRef> connections(4);
    for (ConnectionRef& connection : connections) {
      connection = client.connect_to(server, {.anonymous = true});
    }
    await([&] { return std::ranges::all_of(connections, &Connection::is_connected); });
    for (size_t i = 0; i < connections.size(); ++i) {
      std::ignore = connections[i]->send_message(numbered(i, 0, i == 0 ? kQueued : kFast));
    }
    await([&] { return std::ranges::count_if(connections, &Connection::is_connected) <= 1; });
  }
}

TEST(MarkDown, EachSendThatRacesWithItGetsOneTrueOutcomeOrIsRefused) {
  for (int round = 0; round < 4; ++round) {
    Pair pair = round % 2 == 0 ? lossy_pair() : lossless_pair();
    const Recorder<std::pair<uint64_t, Outcome>> outcomes;
    std::atomic<uint64_t> next = 0;
    std::atomic<size_t> accepted = 0;
    const auto flood = [&] {
      for (uint64_t tid = next++; tid < 3000; tid = next++) {
        const auto note = [outcomes, tid](Outcome outcome) { outcomes({tid, outcome}); };
        if (!pair.dialled->send_message(numbered(tid, 0, kFast), {note})) {
          return;
        }
        ++accepted;
      }
    };
    {
      const std::jthread one(flood);
      const std::jthread other(flood);
      pair.server.await(Event::message);
      round < 2 ? pair.dialled->mark_down() : pair.client->shutdown();
    }
    pair.client.stop();
    await([&] { return !pair.accepted->is_connected(); });
    std::vector<bool> received(next);
    while (pair.server.unread() > 0) {
      received.at(pair.server.receive()->tid) = true;
    }
    EXPECT_EQ(outcomes.all().size(), accepted);
    for (const auto& [tid, outcome] : outcomes.all()) {
      ASSERT_NE(outcome, received[tid] ? Outcome::not_sent : Outcome::acknowledged) << tid;
    }
  }
}

TEST(CloseAfterFlush, DeliversAllThatWasAcceptedAndRefusesTheRest) {
  for (const bool lossy : {true, false}) {
    Node server(osd({lossy ? Policy::stateless_server() : Policy::stateful_server()}));
    Node client({.policy = Policy::lossless_client(), .cable = true});
    const ConnectionRef connection = client.connect_to(server);
    if (!lossy) {
      client.cable().cut_after_sending(kMegabyte);
    }
    // The answers must not make the close a reset that costs the server its unread bytes.
    send_range(connection, 0, 100, 100, kFastEcho);
    send_range(connection, 0, 10, 300'000);
    const Recorder<Error> done;
    connection->close_after_flush(done);
    EXPECT_EQ(connection->send_message(numbered(1)).error.code(), Errc::closed);
    EXPECT_FALSE(done.first()) << done.first();
    EXPECT_EQ(connection->state(), ConnectionState::closed);
    server.receive_range(0, 10, 300'000);
    EXPECT_EQ(client.count(Event::reset), 0U);
  }
}

TEST(CloseAfterFlush, ReportsAnErrorIfTheConnectionEndsFirst) {
  for (const bool marked_down : {true, false}) {
    Pair pair = marked_down ? lossless_pair() : lossy_pair();
    pair.server.cable().stall(Cable::Sockets::all);
    pair.client.cable().black_hole();
    send(pair.dialled, numbered(1));
    const Recorder<Error> done;
    pair.dialled->close_after_flush(done);
    marked_down ? pair.dialled->mark_down() : pair.client.cable().cut();
    EXPECT_EQ(done.first().code(), marked_down ? Errc::closed : Errc::connection_lost);
    pair.dialled->close_after_flush(done);
    EXPECT_TRUE(done.await(2).back());
  }
}

TEST(UserState, LastsUntilTheLastCallbackEvenIfItHoldsTheConnection) {
  const Recorder<bool> present_at_reset;
  Pair pair;
  pair.server.set_hooks({.event = [present_at_reset](const Record& record) {
    present_at_reset(record.connection->user_state<ConnectionRef>() != nullptr);
  }});
  EXPECT_EQ(pair.accepted->user_state<ConnectionRef>(), nullptr);
  std::vector<std::weak_ptr<void>> states;
  for (const ConnectionRef& connection : {pair.accepted, pair.dialled, pair.client->loopback()}) {
    connection->set_user_state(std::make_shared<ConnectionRef>(connection));
    EXPECT_EQ(*connection->user_state<ConnectionRef>(), connection);
    states.emplace_back(connection->user_state<void>());
  }
  pair.dialled->mark_down();
  EXPECT_TRUE(present_at_reset.first());
  await([&] { return states[0].expired() && states[1].expired(); });
  pair.client.stop();
  EXPECT_TRUE(states[2].expired());
}

TEST(Shutdown, WorksBeforeStartAndTwice) {
  for (const bool bound : {false, true}) {
    Node node({.start = Start::manually});
    if (bound) {
      must(node->bind(any_port()));
    }
    EXPECT_FALSE(node->stopped());
    node.stop();
    node.stop();
    EXPECT_TRUE(node->stopped());
    EXPECT_EQ(node->start().code(), Errc::wrong_state);
  }
}

TEST(Shutdown, WakesEveryWaiterFreesThePortAndResetsOnlyThePeer) {
  Pair pair(osd({.policy = Policy::stateless_server(), .address = unused_address()}));
  {
    const std::jthread one([&] { pair.server->wait(); });
    const std::jthread other([&] { pair.server->wait(); });
    pair.client.round_trip(pair.dialled);
    pair.server->shutdown();
  }
  EXPECT_TRUE(pair.server->stopped());
  EXPECT_EQ(pair.server.count(Event::reset), 0U);
  pair.client.await(Event::reset);
  pair.client.connect_to(pair.server);
  EXPECT_EQ(pair.client.await(Event::refused).reason.code(), Errc::refused);
  EXPECT_EQ(pair.server.connect_to(pair.client)->state(), ConnectionState::closed);
}

TEST(Shutdown, WorksFromACallbackWhereWaitThrows) {
  for (const uint16_t type : {kQueued, kFast}) {
    Pair pair;
    pair.server.set_hooks({.message = [&](MessagePtr& /*message*/) {
      pair.server->shutdown();
      EXPECT_THROW(pair.server->wait(), std::logic_error);
    }});
    send(pair.dialled, numbered(1, 0, type));
    pair.server->wait();
    EXPECT_EQ(pair.server.unread(), 1U);
  }
}

TEST(Shutdown, ReturnsUnderALockThatAHandlerIsWaitingFor) {
  for (const uint16_t type : {kQueued, kFast}) {
    Pair pair;
    const Gate lock;
    pair.server.set_hooks({.message = [wait = lock.barrier()](MessagePtr&) { wait(); }});
    send(pair.dialled, numbered(1, 0, type));
    lock.await_arrival();
    pair.server->shutdown();
    EXPECT_FALSE(pair.server->stopped());
    lock.open();
    pair.server->wait();
  }
}

TEST(Shutdown, UnderLoadLeavesNoCallbackForAfterWaitAndOtherMessengersGoOn) {
  for (const bool shared : {false, true}) {
    NodeOptions options;
    options.messenger.workers = shared ? *WorkerPool::create({.config = node_config()}) : nullptr;
    NodeOptions serving = options;
    serving.policy = Policy::stateless_server();
    Pair survivors(osd(serving), options);
    const Tally progress;
    keep_busy(survivors.client, survivors.dialled, progress);
    for (int round = 0; round < 2; ++round) {
      const Tally callbacks;
      size_t at_wait = 0;
      {
        Node doomed(options);
        keep_busy(doomed, doomed.connect_to(survivors.server), callbacks);
        doomed.connect_to(survivors.server, {.anonymous = true});
        doomed.stop();
        at_wait = callbacks.count();
      }
      progress.await(progress.count() + 30);
      EXPECT_EQ(callbacks.count(), at_wait);
    }
  }
}

TEST(Shutdown, HandlesMessagesAndBuffersOutliveTheirMessenger) {
  Policy throttled = Policy::stateful_server();
  throttled.throttle_bytes = throttled.connection_throttle_bytes = kMegabyte;
  std::optional<Pair> pair(std::in_place, osd({throttled}), NodeOptions{});
  send(pair->dialled, numbered(1, 100));
  send(pair->dialled, numbered(2, 300'000));
  const MessagePtr small = pair->server.receive();
  const MessagePtr large = pair->server.receive();
  const Buffer block = pair->server->allocate(kMegabyte);
  pair.reset();

  fill_pattern(block.bytes(), 3);
  EXPECT_EQ(small->data, pattern(100, 1));
  EXPECT_EQ(large->data, pattern(300'000, 2));
  small->release_throttle();
  Connection& handle = *large->connection();
  EXPECT_EQ(handle.state(), ConnectionState::closed);
  EXPECT_EQ(handle.send_message(numbered(3)).error.code(), Errc::closed);
  EXPECT_EQ(handle.stats().counters.messages_received, 2U);
  EXPECT_EQ(handle.info().peer_name.type, EntityType::client);
  handle.send_keepalive();
  handle.pause_delivery();
  handle.resume_delivery();
  handle.mark_disposable();
  const Tally done;
  EXPECT_FALSE(handle.post(done));
  handle.mark_down(done);
  handle.close_after_flush([done](const Error& /*error*/) { done(); });
  EXPECT_EQ(done.count(), 2U);
}

}  // namespace
}  // namespace msgr::test
