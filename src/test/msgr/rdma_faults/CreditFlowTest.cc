// Credits and buffers when readers are slow, pools are tiny and peers go away.
#include "test/msgr/rdma_faults/RdmaTest.h"

namespace msgr::test {
namespace {

using RdmaFlow = RdmaTest;

const std::string kSmallSrq = "ms_async_op_threads=1 ms_async_rdma_receive_buffers=32";

TEST_F(RdmaFlow, SixtyFourSendersAllAdvanceIntoOneSlowReceiverInBoundedMemory) {
  NodeOptions slow = lossy_server("ms_async_op_threads=1");
  slow.policy.throttle_messages = 1;
  Node server(slow);
  Node client;
  const std::vector<ConnectionRef> senders = dial_many(client, server, 64);
  constexpr uint64_t kEach = 8;
  constexpr size_t kBytes = 7 * kKilobyte;
  for (const ConnectionRef& sender : senders) {
    send_range(sender, 0, kEach, kBytes);
  }
  await([&] { return client->stats().stack.credit_stalls > 0; });
  for (const ConnectionRef& accepted : server->connections()) {
    await([&] { return accepted->stats().waiting_for == "throttle_messages"; });
  }
  EXPECT_LE(server.unread(), 1U);

  std::map<ConnectionRef, uint64_t> due;
  for (size_t i = 0; i < kEach * senders.size(); ++i) {
    const MessagePtr message = server.receive();
    ASSERT_EQ(message->tid, due[message->connection()]++);
    ASSERT_EQ(message->data, pattern(kBytes, message->tid));
    ASSERT_LE(server->stats().stack.pinned_bytes, 16 * kMegabyte);
    if (i == kEach * senders.size() / 2) {
      EXPECT_EQ(due.size(), senders.size()) << "some senders have been starved";
    }
  }
}

TEST_F(RdmaFlow, AStalledReaderLeavesTheSharedQueueToOthers) {
  Pair pair(lossy_server(kSmallSrq), lossy_client());
  // Traffic first, so that it holds as large a loan as it can get.
  send_range(pair.dialled, 0, 100, 16 * kKilobyte);
  pair.server.receive_range(0, 100, 16 * kKilobyte);
  pair.accepted->pause_delivery();
  constexpr uint64_t kBeyondAnyWindow = 1200;
  send_range(pair.dialled, 0, kBeyondAnyWindow, 16 * kKilobyte);
  await_still([&] { return pair.client.counters().messages_sent; });

  for (const ConnectionRef& other : dial_many(pair.client, pair.server, 3)) {
    echo_all_sizes(pair.client, other);
  }
  EXPECT_GT(pair.dialled->stats().send_queue_bytes, 0U);
  pair.accepted->resume_delivery();
  pair.server.receive_range(0, kBeyondAnyWindow, 16 * kKilobyte);
}

TEST_F(RdmaFlow, MessagesThatTheDispatcherKeepsHoldNoReceiveBuffer) {
  Pair pair(lossy_server(kSmallSrq), lossy_client());
  send_range(pair.dialled, 0, 500, 3000, kFast);
  await([&] { return pair.server.unread() == 500; });
  echo_all_sizes(pair.client, dial(pair.client, pair.server));
  pair.server.receive_range(0, 500, 3000);
}

TEST_F(RdmaFlow, ReceiversThatCloseWithDataInFlightGiveAllTheirBuffersBack) {
  constexpr size_t kDepth = 16;
  Node server(lossy_server(kSmallSrq + " ms_async_rdma_receive_buffers=" + std::to_string(kDepth)));
  server.set_hooks({.message = [](MessagePtr& message) {
    if (message->type == kFast) {
      std::exchange(message, nullptr)->connection()->mark_down();
    }
  }});
  Node client;
  // It keeps the queue from being torn down and made afresh.
  const ConnectionRef anchor = dial(client, server);
  for (size_t closed = 1; closed <= 10 * kDepth; ++closed) {
    // In one turn of its worker, or the close could come before the last is sent.
    const ConnectionRef doomed = client.connect_to(server, {.anonymous = true});
    doomed->post([doomed] { send_range(doomed, 0, 4, 7 * kKilobyte, kFast); });
    client.await(Event::reset, closed);
  }
  await([&] { return server->stats().stack.queue_pairs == 1; });
  // These take the last seats for clients. Lost buffers would show as a refusal or an overrun.
  const Load load(client, dial_many(client, server, 2));
  load.advance();
  load.finish();
  echo_all_sizes(client, anchor);
}

TEST_F(RdmaFlow, EightSendBuffersCarryLargeMessagesBothWaysWhilePeersVanish) {
  // Nothing is pulled, so every byte passes through the eight.
  const std::string options =
      "ms_async_op_threads=1 ms_async_rdma_send_buffers=8 ms_async_rdma_pull_bytes=1G";
  Node server(lossy_server(options));
  Node survivor(lossy_client(options));
  const ConnectionRef connection = dial(survivor, server);
  send_range(connection, 0, 2, 4 * kMegabyte, kFastEcho);
  // More of them than there are buffers, so that losing one each time would stop the server.
  for (size_t vanished = 1; vanished <= 9; ++vanished) {
    Node doomed(lossy_client(options));
    doomed.connect_to(server)->pause_delivery();
    const ConnectionRef accepted = server.await(Event::accept, 1 + vanished).connection;
    send(accepted, numbered(0, 4 * kMegabyte));
    await_still([&] { return accepted->stats().send_queue_bytes; });
  }
  survivor.receive_range(0, 2, 4 * kMegabyte);
  await([&] { return server->stats().stack.queue_pairs == 1; });
  echo_all_sizes(survivor, connection);
}

TEST_F(RdmaFlow, EndsWithUnequalBufferSizesPassLargeMessagesBothWays) {
  const std::string unpulled = " ms_async_rdma_pull_bytes=1G";
  Pair pair(lossy_server("ms_async_rdma_buffer_size=4K" + unpulled),
            lossy_client("ms_async_rdma_buffer_size=64K" + unpulled));
  echo_all_sizes(pair.client, pair.dialled, 4 * kMegabyte);
}

}  // namespace
}  // namespace msgr::test
