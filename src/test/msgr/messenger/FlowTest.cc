// Throttles hold back what arrives, and the send queue's limit what leaves.

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <map>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

Policy server_with(uint64_t Policy::* limit, uint64_t value) {
  Policy policy = Policy::stateless_server();
  policy.*limit = value;
  return policy;
}

/// Waits until `limit` stops the connection's reading and `node` has `unread` messages.
void await_stall(Node& node, const ConnectionRef& connection, std::string_view limit, size_t unread,
                 Where where = Where::current()) {
  await([&] { return node.unread() >= unread && connection->stats().waiting_for == limit; }, where);
  node.settle();
  EXPECT_EQ(node.unread(), unread) << "line " << where.line();
}

/// Sends `data` until the queue is full. Returns the refused message; its tid counts the others.
MessagePtr fill_queue(const ConnectionRef& connection, const Buffer& data) {
  for (uint64_t tid = 0; tid < 10'000; ++tid) {
    MessagePtr message = numbered(tid);
    message->data = data;
    if (SendResult result = connection->send_message(std::move(message)); !result) {
      EXPECT_EQ(result.error.code(), Errc::queue_full);
      EXPECT_TRUE(mentions(result.error, "send_queue_bytes"));
      return std::move(result.message);
    }
  }
  give_up("the queue never filled", Where::current());
}

TEST(Throttle, EachLimitStopsReadingUntilAMessageIsReleased) {
  struct Case {
    uint64_t Policy::* limit;
    uint64_t value;
    const char* name;
    uint64_t Counters::* stalls;
  };
  for (const auto& [limit, value, name, stalls] : {
           Case{&Policy::throttle_bytes, 35'000, "throttle_bytes", &Counters::type_throttle_stalls},
           Case{&Policy::throttle_messages, 3, "throttle_messages",
                &Counters::type_throttle_stalls},
           Case{&Policy::connection_throttle_bytes, 35'000, "connection_throttle_bytes",
                &Counters::connection_throttle_stalls},
           Case{&Policy::connection_throttle_messages, 3, "connection_throttle_messages",
                &Counters::connection_throttle_stalls},
       }) {
    SCOPED_TRACE(name);
    Pair pair(osd({server_with(limit, value)}));
    send_range(pair.dialled, 0, 40, 10'000, kFast);
    await_stall(pair.server, pair.accepted, name, 3);
    await([&, counter = stalls] { return pair.server.counters().*counter > 0; });
    pair.server.receive_range(0, 1, 10'000);
    await_stall(pair.server, pair.accepted, name, 3);
    pair.server.receive_range(1, 40, 10'000);
  }
}

TEST(Throttle, TheChargeFollowsTheLastSliceUnlessItIsReleasedEarly) {
  for (const size_t size : {100, 100'000}) {
    Pair pair(osd({server_with(&Policy::throttle_bytes, size)}));
    send_range(pair.dialled, 0, 4, size);
    BufferList slice = pair.server.receive()->data.slice(1, 1);
    await_stall(pair.server, pair.accepted, "throttle_bytes", 0);
    slice.clear();

    MessagePtr released = pair.server.receive();
    released->release_throttle();
    released->release_throttle();
    await_stall(pair.server, pair.accepted, "throttle_bytes", 1);
    EXPECT_EQ(released->data, pattern(size, 1));
    released.reset();
    await_stall(pair.server, pair.accepted, "throttle_bytes", 1);
    pair.server.receive_range(2, 4, size);
  }
}

TEST(Throttle, NeighboursOnTheWorkerRunAndShutdownStillWorks) {
  Node server(osd({server_with(&Policy::throttle_messages, 1), "ms_async_op_threads=1"}));
  server->set_policy(EntityType::mds, Policy::stateless_server());
  Node greedy;
  Node mds({.messenger = {.name = {EntityType::mds, 0}}});
  send_range(greedy.connect_to(server), 0, 20, 200'000);
  await_stall(server, server.await(Event::accept).connection, "throttle_messages", 1);
  const ConnectionRef neighbour = mds.connect_to(server);
  send_range(neighbour, 0, 20, 200'000, kEcho);
  mds.receive_range(0, 20, 200'000);
  server.stop();
  greedy.await(Event::reset);
}

TEST(Throttle, AConnectionsCapLeavesTheRestToOthersOfItsType) {
  Policy policy = server_with(&Policy::throttle_messages, 4);
  policy.connection_throttle_messages = 2;
  Pair pair(osd({policy}));
  send_range(pair.dialled, 0, 20);
  await_stall(pair.server, pair.accepted, "connection_throttle_messages", 2);
  Node other;
  other.round_trip(other.connect_to(pair.server));
}

TEST(Throttle, AMessageLargerThanEveryLimitIsAdmittedAlone) {
  Policy policy = server_with(&Policy::throttle_bytes, 1000);
  policy.connection_throttle_bytes = 500;
  Pair pair(osd({policy, "ms_dispatch_throttle_bytes=100 ms_receive_budget_bytes=1M"}),
            {.options = "ms_send_queue_bytes=1 ms_total_send_queue_bytes=1"});
  for (uint64_t tid = 0; tid < 2; ++tid) {
    await([&] { return pair.client->stats().send_queue_bytes == 0; });
    send(pair.dialled, numbered(tid, 2 * kMegabyte));
    pair.server.receive_range(tid, tid + 1, 2 * kMegabyte);
  }
}

TEST(Throttle, AConnectionThatEndsWhileItWaitsOrReceivesGivesItsShareBack) {
  Pair pair(osd({.policy = server_with(&Policy::throttle_bytes, 300'000), .cable = true}));
  send_range(pair.dialled, 0, 2, 200'000);
  await_stall(pair.server, pair.accepted, "throttle_bytes", 1);
  pair.accepted->mark_down();
  pair.server.receive_range(0, 1, 200'000);
  pair.client.await(Event::reset);

  pair.server.cable().cut_after_receiving(100'000);
  send(pair.client.connect_to(pair.server), numbered(1, 200'000));
  pair.client.await(Event::reset, 2);
  send(pair.client.connect_to(pair.server), numbered(2, 300'000));
  pair.server.receive_range(2, 3, 300'000);
}

TEST(Throttle, TheDispatchQueuesChargeEndsWhenDispatchReturns) {
  Pair pair(osd({Policy::stateless_server(), "ms_dispatch_throttle_bytes=50K"}));
  const Gate gate;
  pair.server.block_dispatch(gate);
  send_range(pair.dialled, 0, 100, 10'000);
  await([&] { return pair.accepted->stats().waiting_for == "ms_dispatch_throttle_bytes"; });
  EXPECT_LE(pair.server->stats().dispatch_queue_bytes, 50 * kKilobyte + 10'000);
  await([&] { return pair.server.counters().dispatch_throttle_stalls > 0; });
  gate.open();
  pair.server.await(Event::message, 100);
  await([&] { return pair.server->stats().dispatch_queue_bytes == 0; });
  pair.server.receive_range(0, 100, 10'000);
}

/// Passes each request on to both other daemons, and holds it until they have answered.
class Primary {
 public:
  static constexpr uint16_t kRequest = 2;

  Primary(Policy policy, int64_t number) : node(osd({policy}, number)) {
    node.set_hooks({.message = [this](MessagePtr& message) {
      if (message->type == kQueued) {
        message->version == kRequest ? replicate(std::move(message)) : count(std::move(message));
      }
    }});
  }

 private:
  struct Held {
    MessagePtr request;
    size_t answers = 0;
  };

  void replicate(MessagePtr request) {
    request->release_throttle();
    const uint64_t id = next_id_++;
    for (const ConnectionRef& replica : replicas) {
      MessagePtr copy = numbered(id, 0, kEcho);
      copy->data = request->data;
      send(replica, std::move(copy));
    }
    held_[id].request = std::move(request);
  }
  void count(MessagePtr answer) {
    if (++held_.at(answer->tid).answers == replicas.size()) {
      held_.erase(answer->tid);
      finished();
    }
  }

  uint64_t next_id_ = 0;
  std::map<uint64_t, Held> held_;

 public:
  std::vector<ConnectionRef> replicas;
  Tally finished;
  Node node;
};

TEST(Throttle, ThreeDaemonsThatReplicateBehindFullThrottlesAllFinish) {
  Policy policy = Policy::lossless_peer();
  policy.throttle_messages = 2;
  policy.throttle_bytes = 30'000;
  std::deque<Primary> daemons;
  for (int64_t number = 0; number < 3; ++number) {
    daemons.emplace_back(policy, number);
  }
  for (size_t i = 0; i < 3; ++i) {
    daemons[i].replicas = {daemons[i].node.connect_to(daemons[(i + 1) % 3].node),
                           daemons[i].node.connect_to(daemons[(i + 2) % 3].node)};
    daemons[i].node.settle();
  }
  for (uint64_t tid = 0; tid < 150; ++tid) {
    MessagePtr request = numbered(tid, 20'000);
    request->version = Primary::kRequest;
    send(daemons[tid % 3].replicas[0], std::move(request));
  }
  for (Primary& daemon : daemons) {
    daemon.finished.await(50);
    await([&] { return daemon.node->stats().send_queue_bytes == 0; });
    EXPECT_GT(daemon.node.counters().type_throttle_stalls, 0U);
  }
}

TEST(SendQueue, AFullQueueHandsTheMessageBackAndSaysWhenThereIsRoom) {
  Pair pair = lossless_pair("ms_send_queue_bytes=100K");
  pair.client.cable().stall(Cable::Sockets::all);
  MessagePtr refused = fill_queue(pair.dialled, pattern(10'000, 0));
  const uint64_t accepted = refused->tid;
  EXPECT_GE(accepted, 9U);
  pair.server.await(Event::message, accepted);
  EXPECT_LE(pair.dialled->stats().send_queue_bytes, 100 * kKilobyte);
  EXPECT_GE(pair.dialled->stats().send_queue_bytes, accepted * 10'000) << "kept for replay";
  EXPECT_EQ(pair.client.count(Event::send_room), 0U);

  pair.client.cable().stall(Cable::Sockets::none);
  EXPECT_EQ(pair.client.await(Event::send_room).connection, pair.dialled);
  send(pair.dialled, std::move(refused));
  pair.server.await(Event::message, accepted + 1);
}

TEST(SendQueue, TheMessengersLimitSpansItsConnections) {
  Node one(osd({Policy::stateful_server()}));
  Node other(osd({Policy::stateful_server()}));
  Node client({Policy::lossless_client(), "ms_total_send_queue_bytes=100K", true});
  client.cable().stall(Cable::Sockets::all);
  const ConnectionRef hog = client.connect_to(one);
  const ConnectionRef modest = client.connect_to(other);
  fill_queue(hog, pattern(10'000, 0));
  MessagePtr refused = fill_queue(modest, pattern(10'000, 0));
  EXPECT_LE(client->stats().send_queue_bytes, 100 * kKilobyte);
  hog->mark_down();
  EXPECT_EQ(client.await(Event::send_room).connection, modest);
  send(modest, std::move(refused));
}

TEST(SendQueue, ASenderThatWaitsForRoomNeverMissesIt) {
  for (const bool lossy : {true, false}) {
    const std::string options = "ms_send_queue_bytes=4K";
    Pair pair = lossy ? lossy_pair(options) : lossless_pair(options);
    size_t refusals = 0;
    for (uint64_t tid = 0; tid < 400; ++tid) {
      if (SendResult result = pair.dialled->send_message(numbered(tid, 900)); !result) {
        pair.client.await(Event::send_room, ++refusals);
        send(pair.dialled, std::move(result.message));
      }
    }
    pair.server.receive_range(0, 400, 900);
  }
}

TEST(SendQueue, APeerThatNeverReadsPinsBoundedMemory) {
  std::atomic<size_t> pinned = 0;
  Pair pair = lossy_pair("ms_send_queue_bytes=1M ms_tcp_rcvbuf=64K");
  pair.server.cable().stall(Cable::Sockets::all);
  const Buffer block = pattern(64 * kKilobyte, 0);
  size_t accepted = 0;
  for (int attempt = 0; attempt < 1000; ++attempt) {
    MessagePtr message = make_message(kQueued);
    pinned += block.size();
    message->data = block.with_release([&] { pinned -= block.size(); });
    accepted += pair.dialled->send_message(std::move(message)) ? block.size() : 0;
    const Tally turn;
    ASSERT_TRUE(pair.dialled->post(turn));
    turn.await();
    ASSERT_LE(pinned, 16 * kMegabyte);
  }
  EXPECT_LE(accepted, 32 * kMegabyte) << "half of what was offered";
  pair.dialled->mark_down();
  await([&] { return pinned == 0; });
}

TEST(SendQueue, EmptyMessagesCountToo) {
  Node client({.options = "ms_send_queue_bytes=10K"});
  const ConnectionRef nowhere = client->connect_to(EntityType::osd, unused_address());
  EXPECT_LT(fill_queue(nowhere, {})->tid, 1000U);
}

}  // namespace
}  // namespace msgr::test
