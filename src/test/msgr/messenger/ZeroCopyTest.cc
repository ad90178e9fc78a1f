// Bulk data that the CPU does not copy, and memory that the application supplies.

#include <gtest/gtest.h>

#include "test/msgr/messenger/fixture/Bulk.h"

namespace msgr::test {
namespace {

/// Has `node` receive each data section into two pieces of `memory`, with a gap between them.
void supply_destinations(Node& node, const Buffer& memory, const Tally& released,
                         const Recorder<IncomingMessage>& asked) {
  node.set_hooks({.destination = [=](const IncomingMessage& incoming) {
    asked(incoming);
    const Buffer lent = memory.with_release(released);
    BufferList pieces = lent.slice(0, kPageBytes);
    pieces.append(lent.slice(2 * kPageBytes, incoming.data_bytes - kPageBytes));
    return pieces;
  }});
}

TEST(ZeroCopy, AllocateGivesAlignedMemoryOfAnySize) {
  const Node node;
  EXPECT_TRUE(node->allocate(0).empty());
  for (const size_t size : {size_t{1}, kPageBytes + 1, kBlockBytes, 40 * kMegabyte}) {
    const Buffer buffer = node->allocate(size);
    EXPECT_EQ(buffer.size(), size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % kPageBytes, 0U);
    buffer.bytes().back() = std::byte{1};
  }
}

TEST(ZeroCopy, AllocatedBlocksAreCopiedAtNeitherEnd) {
  Pair pair;
  const Buffer block = allocate_pattern(pair.client, kBlockBytes, 0);
  BufferList pieces = block.slice(0, kMegabyte + 1);
  pieces.append(allocate_pattern(pair.client, kBlockBytes, 0).slice(kMegabyte + 1));
  for (const BufferList& data : {BufferList(block), pieces, BufferList(block)}) {
    send(pair.dialled, carrying(data));
    send(pair.dialled, numbered(1, 10));
  }
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(pair.server.receive()->data, BufferList(block));
    pair.server.receive_range(1, 2, 10);
  }
  EXPECT_TRUE(copied_little(pair.client, 3 * kBlockBytes));
  EXPECT_TRUE(copied_little(pair.server, 3 * kBlockBytes));
}

TEST(ZeroCopy, ASmallMessageBetweenLargeOnesGetsNoneOfTheirMemory) {
  Pair pair;
  const Buffer small = pattern(kPageBytes, 1);
  const Buffer large = allocate_pattern(pair.client, 128 << 10, 2);
  for (uint64_t round = 0; round < 4; ++round) {
    // The second large section is on its way before the first has been read.
    pair.accepted->pause_delivery();
    send(pair.dialled, carrying(large));
    await([&] { return pair.dialled->stats().counters.messages_sent == 3 * round + 1; });
    pair.dialled->post([small, large, connection = pair.dialled] {
      send(connection, carrying(small));
      send(connection, carrying(large));
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    pair.accepted->resume_delivery();
    for (const Buffer& expected : {large, small, large}) {
      ASSERT_TRUE(pair.server.receive()->data == BufferList(expected)) << round;
    }
  }
}

TEST(ZeroCopy, OrdinaryMemoryCostsAtMostOneCopyAtTheSender) {
  Pair pair;
  send_range(pair.dialled, 0, 2, kBlockBytes);
  pair.server.receive_range(0, 2, kBlockBytes);
  const uint64_t one_copy = over_rdma() ? 2 * kBlockBytes : 0;
  EXPECT_GE(pair.client.counters().copied_bytes, one_copy);
  EXPECT_LE(pair.client.counters().copied_bytes, one_copy + kBlockBytes / 50);
  EXPECT_TRUE(copied_little(pair.server, 2 * kBlockBytes));
}

TEST(ZeroCopy, RegisteredMemoryIsReleasedOnlyAfterItsLastTransfer) {
  Pair pair = lossless_pair();
  const Buffer memory = pattern(kBlockBytes, 0);
  const uint64_t handshake_bytes = pair.client.cable().sent_bytes();
  const Tally released;
  pair.server.cable().stall(Cable::Sockets::all);
  send(pair.dialled, carrying(pair.client->register_memory(memory.bytes(), released)->slice(3)));
  await([&] { return pair.client.cable().sent_bytes() > handshake_bytes; });
  pair.client.settle();
  EXPECT_EQ(released.count(), 0U);

  pair.server.cable().stall(Cable::Sockets::none);
  released.await();
  fill_pattern(memory.bytes(), 1);
  EXPECT_EQ(pair.server.receive()->data, pattern(kBlockBytes, 0).slice(3));
  EXPECT_TRUE(copied_little(pair.client, kBlockBytes));

  send(pair.dialled, carrying(*pair.client->register_memory(memory.bytes(), released)));
  EXPECT_EQ(pair.server.receive()->data, pattern(kBlockBytes, 1)) << "registered afresh";
  released.await(2);
}

TEST(ZeroCopy, ATransferThatIsCutAtAnyStepIsReplayedWhole) {
  Pair pair = lossless_pair();
  const Buffer block = allocate_pattern(pair.client, kMegabyte, 0);
  const Tally released;
  size_t cuts = 0;
  for (const size_t at : {size_t{0}, size_t{60}, size_t{200}, kMegabyte / 2, kMegabyte + 80}) {
    for (const bool sending : {true, false}) {
      sending ? pair.client.cable().cut_after_sending(at)
              : pair.server.cable().cut_after_receiving(at);
      send(pair.dialled, carrying(block.with_release(released)));
      EXPECT_EQ(pair.server.receive()->data, BufferList(block)) << at;
      released.await(++cuts);
      EXPECT_EQ(pair.dialled->stats().counters.reconnects, cuts);
    }
  }
}

TEST(ZeroCopy, APrimaryForwardsWhatItReceivedToTwoReplicas) {
  for (const std::string& inbound : {stack_under_test(), std::string("async+posix")}) {
    SCOPED_TRACE("in over " + inbound);
    expect_fan_out_without_copies(inbound, any_port(), any_port());
  }
}

TEST(ZeroCopy, TransfersGoOnWhenRegisteredMemoryRunsShort) {
  for (const std::string budget : {"0", "3M"}) {
    Pair pair = lossless_pair("ms_async_rdma_bulk_bytes=" + budget);
    for (uint64_t tid = 0; tid < 4; ++tid) {
      for (Node* node : {&pair.client, &pair.server}) {
        MessagePtr message = numbered(tid);
        message->data =
            tid % 2 == 0 ? allocate_pattern(*node, kMegabyte, tid) : pattern(kMegabyte, tid);
        send(node == &pair.client ? pair.dialled : pair.accepted, std::move(message));
      }
    }
    for (Node* node : {&pair.client, &pair.server}) {
      node->await(Event::message, 4);
      node->receive_range(0, 4, kMegabyte);
      EXPECT_EQ(node->counters().faults, 0U);
    }
  }
}

TEST(Destination, TheDataArrivesInTheDispatchersMemory) {
  const Tally released;
  const Recorder<IncomingMessage> asked;
  Pair pair;
  const Buffer memory = allocate_pattern(pair.server, kBlockBytes + kPageBytes, 9);
  supply_destinations(pair.server, memory, released, asked);
  send(pair.dialled, numbered(1, kPageBytes - 1));
  pair.server.receive_range(1, 2, kPageBytes - 1);
  EXPECT_TRUE(asked.all().empty());

  for (const size_t size : {kPageBytes + 1, kBlockBytes}) {
    MessagePtr message = numbered(size, size);
    message->front.append("front");
    message->middle.append("mid");
    send(pair.dialled, std::move(message));
    const MessagePtr received = pair.server.receive();
    EXPECT_EQ(received->data, pattern(size, size));
    EXPECT_EQ(received->data.buffers()[0].data(), memory.data());
    EXPECT_EQ(received->front.to_string() + received->middle.to_string(), "frontmid");
    const IncomingMessage incoming = asked.all().back();
    EXPECT_EQ((std::vector{incoming.tid, incoming.front_bytes, incoming.middle_bytes}),
              (std::vector<uint64_t>{size, 5, 3}));
  }
  released.await(2);
  EXPECT_EQ(BufferList(memory.slice(kPageBytes, kPageBytes)),
            pattern(2 * kPageBytes, 9).slice(kPageBytes));
}

TEST(Destination, AFaultGivesItBackAndTheReplayAsksAgain) {
  const Tally released;
  const Recorder<IncomingMessage> asked;
  Pair pair = lossless_pair();
  supply_destinations(pair.server, pair.server->allocate(2 * kMegabyte), released, asked);
  pair.server.cable().cut_after_receiving(kMegabyte / 2);
  send(pair.dialled, numbered(1, kMegabyte));
  MessagePtr received = pair.server.receive();
  EXPECT_EQ(received->data, pattern(kMegabyte, 1));
  EXPECT_EQ(asked.all().size(), 2U);
  released.await(1);
  EXPECT_EQ(released.count(), 1U);
  received.reset();
  released.await(2);
}

TEST(Destination, NothingIsWrittenToItOnceItHasBeenGivenBack) {
  const Buffer memory = Buffer::allocate(kBlockBytes);
  for (const bool registered : {true, false}) {
    const Tally released;
    const auto reuse = [&] {
      fill_pattern(memory.bytes(), 2);
      released();
    };
    {
      Pair pair = lossy_pair();
      pair.server.set_hooks({.destination = [&](const IncomingMessage& /*incoming*/) {
        pair.server.cable().cut_after_receiving(kMegabyte);
        return registered ? *pair.server->register_memory(memory.bytes(), reuse)
                          : Buffer::wrap(memory.bytes(), reuse);
      }});
      send(pair.dialled, carrying(allocate_pattern(pair.client, kBlockBytes, 1)));
      released.await();
    }
    EXPECT_EQ(BufferList(memory), pattern(kBlockBytes, 2));
  }
}

TEST(Destination, IsAskedForOnlyOnceTheThrottleAdmitsTheMessage) {
  const Recorder<IncomingMessage> asked;
  Policy policy = Policy::stateless_server();
  policy.throttle_messages = 1;
  Pair pair(osd({policy}));
  supply_destinations(pair.server, pair.server->allocate(kMegabyte), {}, asked);
  send_range(pair.dialled, 0, 2, 300'000);
  await([&] { return pair.accepted->stats().waiting_for == "throttle_messages"; });
  EXPECT_EQ(asked.all().size(), 1U);
  pair.server.receive_range(0, 2, 300'000);
}

TEST(Destination, OneOfTheWrongSizeIsLeftAloneWithAWarning) {
  Pair pair;
  const Buffer memory = pattern(10'000, 9);
  pair.server.set_hooks(
      {.destination = [memory](const IncomingMessage&) { return BufferList(memory); }});
  for (const size_t size : {9'999, 10'001}) {
    send(pair.dialled, numbered(1, size));
    pair.server.receive_range(1, 2, size);
  }
  EXPECT_EQ(BufferList(memory), pattern(10'000, 9));
  EXPECT_TRUE(pair.server.logged("ms_data_destination"));
}

TEST(DataChecksum, IsSkippedOnlyWhenBothEndsAgree) {
  for (const std::string server : {"true", "false"}) {
    for (const std::string client : {"true", "false"}) {
      Pair pair(osd({Policy::stateless_server(), "ms_crc_data=" + server, true}),
                {.options = "ms_crc_data=" + client, .cable = true});
      pair.client.round_trip(pair.dialled);
      pair.server.cable().corrupt_after_receiving(50'000);
      send(pair.dialled, numbered(1, 100'000));
      if (server == "false" && client == "false") {
        EXPECT_NE(pair.server.receive()->data, pattern(100'000, 1));
        MessagePtr message = numbered(2, 10);
        message->front = pattern(1000, 2);
        pair.server.cable().corrupt_after_receiving(500);
        send(pair.dialled, std::move(message));
      }
      EXPECT_EQ(pair.server.await(Event::reset).reason.code(), Errc::corrupt);
    }
  }
}

}  // namespace
}  // namespace msgr::test
