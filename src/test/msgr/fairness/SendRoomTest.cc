// Full send queues, beside a peer that reads.

#include <gtest/gtest.h>

#include <deque>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

MessagePtr carrying(const Buffer& data, uint16_t priority = kPriorityDefault) {
  MessagePtr message = make_message(kQueued);
  message->data = data;
  message->priority = priority;
  return message;
}

/// Returns how many messages the queue took.
size_t send_until_full(const ConnectionRef& connection, const Buffer& data,
                       uint16_t priority = kPriorityDefault) {
  for (size_t count = 0; count < 100'000; ++count) {
    if (const SendResult result = connection->send_message(carrying(data, priority)); !result) {
      EXPECT_EQ(result.error.code(), Errc::queue_full);
      return count;
    }
  }
  give_up("the queue never filled", Where::current());
}

/// With the default limits. The messages share their data, so the test needs little memory.
class DeadPeers : public testing::Test {
 protected:
  void fill_queues(uint32_t peers, size_t message_bytes) {
    const Buffer data = Buffer::allocate(message_bytes);
    Address nowhere = unused_address();
    for (nowhere.nonce = 1; nowhere.nonce <= peers; ++nowhere.nonce) {
      send_until_full(daemon_->connect_to(EntityType::osd, nowhere), data);
    }
  }

  Node healthy_{osd({Policy::lossless_peer()}, 1)};
  Node daemon_{osd({Policy::lossless_peer(), "ms_initial_backoff=1h ms_max_backoff=1h"})};
};

TEST_F(DeadPeers, ADozenLeaveAHealthyOneRoomForABurst) {
  fill_queues(12, kMegabyte);
  EXPECT_GT(daemon_->stats().send_queue_bytes, 768 * kMegabyte);
  send_range(daemon_.connect_to(healthy_), 0, 150, 16 * kKilobyte);
  healthy_.receive_range(0, 150, 16 * kKilobyte);
  EXPECT_LE(daemon_->stats().send_queue_bytes, 1024 * kMegabyte);
  EXPECT_EQ(daemon_.count(Event::reset), 0U);
}

TEST_F(DeadPeers, EvenIfTheyHoldTheWholeLimitAHealthyOneGetsMessagesOfAnySize) {
  fill_queues(20, 64 * kMegabyte - kKilobyte * 8);
  ASSERT_GT(daemon_->stats().send_queue_bytes, 1024 * kMegabyte - 256 * kKilobyte);
  const ConnectionRef connection = daemon_.connect_to(healthy_);
  size_t refusals = 0;
  for (uint64_t tid = 0; tid < 5; ++tid) {
    SendResult result = connection->send_message(numbered(tid, 300 * kKilobyte));
    while (!result) {
      daemon_.await(Event::send_room, ++refusals);
      result = connection->send_message(std::move(result.message));
    }
  }
  healthy_.receive_range(0, 5, 300 * kKilobyte);
  EXPECT_EQ(daemon_.count(Event::reset), 0U);
}

TEST(FullQueue, StillTakesAFewMessagesOfTheHighestPriorityAndSendsThemFirst) {
  for (const std::string limit : {"ms_send_queue_bytes=200K", "ms_total_send_queue_bytes=200K"}) {
    SCOPED_TRACE(limit);
    Node server(osd({Policy::stateful_server()}));
    Node client({Policy::lossless_client(), limit, true});
    client.cable().stall(Cable::Sockets::all);
    const ConnectionRef connection = client.connect_to(server);
    const Buffer data = Buffer::allocate(1000);
    send_until_full(connection, data, kPriorityLow);
    send_until_full(connection, {}, kPriorityLow);

    EXPECT_GT(send_until_full(connection, data, kPriorityHighest), 16U);
    EXPECT_LE(connection->stats().send_queue_bytes, 264 * kKilobyte);
    await_flush(connection);
    client.cable().stall(Cable::Sockets::none);
    EXPECT_EQ(server.receive()->priority, kPriorityHighest);
    client.await(Event::send_room);
  }
}

/// Lossless clients that stop reading, and so acknowledge nothing.
class StalledReaders : public testing::Test {
 protected:
  /// Returns the server's connection to it, with that many messages queued or a full queue.
  ConnectionRef add_stalled_reader(size_t messages = SIZE_MAX) {
    const ConnectionRef connection = accept(readers_.emplace_back(NodeOptions{
        .policy = Policy::lossless_client(), .options = "ms_tcp_rcvbuf=64K", .cable = true}));
    readers_.back().cable().stall(Cable::Sockets::all);
    while (messages-- > 0 && connection->send_message(carrying(data_))) {
    }
    return connection;
  }

  ConnectionRef accept(Node& client) {
    send(client.connect_to(server_), numbered(0));
    return server_.receive()->connection();
  }

  /// Has the server stop reading from it, as one does whose replies are refused.
  void pause(const ConnectionRef& connection, Node& reader) {
    connection->pause_delivery();
    send(reader.connect_to(server_), numbered(1));
  }

  void let_five_timeouts_pass(const ConnectionRef& connection) {
    const Tally passed;
    ASSERT_TRUE(connection->post_after(std::chrono::milliseconds(1000), passed));
    passed.await();
  }

  const Buffer data_ = Buffer::allocate(256 * kKilobyte);
  Node server_{
      osd({Policy::stateful_server(),
           "ms_send_queue_bytes=32M ms_total_send_queue_bytes=64M ms_send_stall_timeout=200ms"})};
  std::deque<Node> readers_;
};

TEST_F(StalledReaders, OneThatHarmsNobodyStaysEvenIfPaused) {
  const ConnectionRef stalled = add_stalled_reader();
  pause(stalled, readers_.back());
  Node other({Policy::lossless_client()});
  other.round_trip(other.connect_to(server_));
  let_five_timeouts_pass(stalled);
  EXPECT_EQ(server_.count(Event::reset), 0U);
}

TEST_F(StalledReaders, TheyAreNotDroppedForEachOtherWhileTheyCouldBeHeard) {
  // Their buffers fill first, which might otherwise pass for reading.
  std::vector<ConnectionRef> stalled;
  while (stalled.size() < 3) {
    stalled.push_back(add_stalled_reader(40));
  }
  let_five_timeouts_pass(stalled.back());
  for (const ConnectionRef& connection : stalled) {
    send_until_full(connection, data_);
  }
  let_five_timeouts_pass(stalled.back());
  EXPECT_EQ(server_.count(Event::reset), 0U);
}

TEST_F(StalledReaders, PausedOnesMakeWayForWhoeverWaitsAndOthersAreServedThroughout) {
  Node other({Policy::lossless_client()});
  const ConnectionRef healthy = other.connect_to(server_);
  for (int count = 0; count < 4; ++count) {
    const ConnectionRef stalled = add_stalled_reader();
    pause(stalled, readers_.back());
    other.round_trip(healthy);
  }
  const Error reason = server_.await(Event::reset).reason;
  EXPECT_EQ(reason.code(), Errc::over_limit);
  EXPECT_TRUE(mentions(reason, "ms_send_stall_timeout"));
  other.round_trip(healthy);
  EXPECT_EQ(other.counters().faults, 0U);
}

TEST_F(StalledReaders, TheyMakeWayForOneThatReadsAndWaitsForRoom) {
  const ConnectionRef first = add_stalled_reader();
  const ConnectionRef second = add_stalled_reader();
  Node other({Policy::lossless_client()});
  const ConnectionRef healthy = accept(other);
  const Buffer large = Buffer::allocate(700 * kKilobyte);
  await([&] {
    // Two of these are more than its share of what is left.
    for (size_t count = send_until_full(healthy, large);
         count > 0 && server_.count(Event::reset) == 0; --count) {
      other.receive();
    }
    return server_.count(Event::reset) > 0;
  });
  const Record reset = server_.await(Event::reset);
  EXPECT_TRUE(reset.connection == first || reset.connection == second);
  EXPECT_TRUE(mentions(reset.reason, "ms_send_stall_timeout"));
}

}  // namespace
}  // namespace msgr::test
