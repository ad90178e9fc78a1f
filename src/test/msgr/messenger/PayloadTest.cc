// What arrives is what was sent.

#include <gtest/gtest.h>

#include <random>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

bool is_one_aligned_piece(const BufferList& list) {
  return list.buffers().size() == 1 &&
         reinterpret_cast<uintptr_t>(list.buffers()[0].data()) % kPageBytes == 0;
}

void expect_sections_arrive(Pair& pair, uint16_t type, const BufferList& front,
                            const BufferList& middle, const BufferList& data) {
  SCOPED_TRACE(testing::Message() << front << ", " << middle << ", " << data);
  MessagePtr message = make_message(type);
  message->front = front;
  message->middle = middle;
  message->data = data;
  send(pair.dialled, std::move(message));
  const MessagePtr received = pair.server.receive();
  EXPECT_EQ(received->front, front);
  EXPECT_EQ(received->middle, middle);
  EXPECT_EQ(received->data, data);
  EXPECT_TRUE(data.size() < kPageBytes || is_one_aligned_piece(received->data));
}

TEST(Transfer, BothEndsReportTheConnectionBeforeItsFirstMessage) {
  Node server(osd({Policy::stateless_server()}, 3));
  Node client({.messenger = {.name = {EntityType::client, 41}}});
  const ConnectionRef dialled = client.connect_to(server);
  send(dialled, numbered(1));
  const ConnectionRef accepted = server.receive()->connection();
  send(accepted, numbered(2));
  EXPECT_EQ(client.receive()->connection(), dialled);

  EXPECT_EQ(client.history(), (std::vector{Event::fast_connect, Event::connect, Event::message}));
  EXPECT_EQ(server.history(), (std::vector{Event::fast_accept, Event::accept, Event::message}));
  EXPECT_EQ(server.await(Event::accept).connection, accepted);
  EXPECT_TRUE(dialled->is_connected());
  EXPECT_EQ(dialled->info().peer_name.to_string(), "osd.3");
  EXPECT_EQ(dialled->info().peer_addresses, server->addresses());
  EXPECT_EQ(dialled->info().peer_socket.to_string(), server.address().socket.to_string());
  EXPECT_EQ("async+" + dialled->info().stack, stack_under_test());
  EXPECT_EQ(accepted->info().peer_name.to_string(), "client.41");
  EXPECT_EQ(accepted->info().peer_addresses, client->addresses());
  EXPECT_EQ(accepted->info().peer_socket.to_string(), dialled->info().local_socket.to_string());
}

TEST(Transfer, HeaderFieldsArriveUnchanged) {
  Pair pair;
  for (const MessageHeader& header :
       {MessageHeader{kQueued, 0, 0, 0, 0}, MessageHeader{kFast, 0xffff, 0xfffe, 0xfffd, ~0ULL}}) {
    MessagePtr message = make_message(0);
    static_cast<MessageHeader&>(*message) = header;
    send(pair.dialled, std::move(message));
    const MessagePtr received = pair.server.receive();
    EXPECT_EQ(received->type, header.type);
    EXPECT_EQ(received->priority, header.priority);
    EXPECT_EQ(received->version, header.version);
    EXPECT_EQ(received->compat_version, header.compat_version);
    EXPECT_EQ(received->tid, header.tid);
    EXPECT_EQ(received->session(), pair.accepted->session());
  }
}

TEST(Transfer, EachSectionCarriesEverySizeAroundThePowersOfTwo) {
  Pair pair;
  const Buffer bytes = pattern(kMegabyte + 1, 1);
  for (size_t power = 1; power <= kMegabyte; power *= 2) {
    for (const size_t size : {power - 1, power, power + 1}) {
      const uint16_t type = size % 3 == 0 ? kQueued : kFast;
      expect_sections_arrive(pair, type, bytes.slice(0, size), {}, {});
      expect_sections_arrive(pair, type, {}, bytes.slice(0, size), {});
      expect_sections_arrive(pair, type, {}, {}, bytes.slice(0, size));
    }
  }
}

TEST(Transfer, EachSectionCarries64Megabytes) {
  Pair pair;
  const Buffer bytes = pattern(64 * kMegabyte + 2, 2);
  const auto from = [&](size_t offset) { return bytes.slice(offset, 64 * kMegabyte); };
  expect_sections_arrive(pair, kQueued, from(0), from(1), from(2));
}

TEST(Transfer, SectionsMayHaveMorePiecesThanOneWriteTakes) {
  Pair pair;
  std::mt19937 random(5);
  const Buffer bytes = pattern(100'000, 3);
  const auto scattered = [&](size_t pieces, size_t longest) {
    BufferList list;
    for (size_t i = 0; i < pieces; ++i) {
      const size_t size = 1 + random() % longest;
      list.append(bytes.slice(random() % (bytes.size() - size), size));
    }
    return list;
  };
  expect_sections_arrive(pair, kQueued, scattered(2000, 5), scattered(3, 9000), scattered(40, 70));
  expect_sections_arrive(pair, kFast, scattered(1, 5), {}, scattered(1500, 2000));
  expect_sections_arrive(pair, kFast, {}, {}, scattered(40, 90'000));
}

TEST(Transfer, TheSizeFromWhichDataIsAlignedIsAnOption) {
  Pair pair(osd({Policy::stateless_server(), "ms_aligned_data_bytes=512"}));
  send_range(pair.dialled, 0, 3, 512);
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(is_one_aligned_piece(pair.server.receive()->data));
  }
}

TEST(Transfer, MixedSizesKeepTheirOrderInBothDirectionsAtOnce) {
  Pair pair;
  const auto size_of = [](uint64_t tid) { return tid % 50 == 7 ? 300'000 + tid : tid * 37 % 5000; };
  for (uint64_t tid = 0; tid < 500; ++tid) {
    send(pair.dialled, numbered(tid, size_of(tid), kQueued));
    send(pair.accepted, numbered(tid, size_of(tid), kFast));
  }
  for (uint64_t tid = 0; tid < 500; ++tid) {
    pair.server.receive_range(tid, tid + 1, size_of(tid));
    pair.client.receive_range(tid, tid + 1, size_of(tid));
  }
}

TEST(Transfer, ThreadsThatShareAConnectionEachKeepTheirOrder) {
  constexpr uint64_t kEach = 1000;
  Pair pair;
  std::vector<std::jthread> senders;
  senders.reserve(4);
  for (uint64_t sender = 0; sender < 4; ++sender) {
    senders.emplace_back([&, sender] {
      send_range(pair.dialled, sender * kEach, (sender + 1) * kEach, 8, kFastEcho);
    });
  }
  std::vector<uint64_t> next(senders.size());
  for (uint64_t i = 0; i < senders.size() * kEach; ++i) {
    const uint64_t tid = pair.client.receive()->tid;
    ASSERT_EQ(tid % kEach, next.at(tid / kEach)++);
  }
}

TEST(Transfer, WorksOverIpv6) {
  Pair pair(osd({.policy = Policy::stateless_server(), .address = {.socket = test_ip6()}}));
  send(pair.dialled, numbered(1, 200'000, kEcho));
  pair.client.receive_range(1, 2, 200'000);
  EXPECT_EQ(pair.accepted->info().peer_socket.host(), test_ip6().host());
}

TEST(Transfer, LoopbackDeliversOnBothPathsAndIsWhatOnesOwnAddressGives) {
  Node node(osd());
  const ConnectionRef self = node->loopback();
  EXPECT_EQ(node.connect_to(node), self);
  EXPECT_EQ(self->info().stack, "loopback");
  EXPECT_EQ(self->info().peer_name.to_string(), "osd.0");
  for (const uint16_t type : {kQueued, kFast, kEcho, kFastEcho}) {
    send_range(self, 0, 20, 100, type);
    node.receive_range(0, 20, 100);
  }
  const Recorder<Outcome> outcomes;
  send(self, numbered(1, 10'000), {.on_outcome = outcomes});
  const MessagePtr received = node.receive();
  EXPECT_EQ(received->connection(), self);
  EXPECT_TRUE(is_one_aligned_piece(received->data));
  EXPECT_TRUE(outcomes.first() == Outcome::acknowledged || outcomes.first() == Outcome::sent);
}

TEST(Transfer, AReceivedMessageCanBeSentOnAsItIs) {
  Pair pair = lossless_pair();
  for (const size_t size : {100, 100'000}) {
    send(pair.dialled, numbered(7, size));
    send(pair.accepted, pair.server.receive());
    pair.client.receive_range(7, 8, size);
  }
}

TEST(Transfer, CountersAddUpTheSections) {
  Pair pair;
  send_range(pair.dialled, 0, 10, 7000);
  pair.server.receive_range(0, 10, 7000);
  await([&] { return pair.client.counters().bytes_sent == 70'000; });
  EXPECT_EQ(pair.client.counters().messages_sent, 10U);
  EXPECT_EQ(pair.dialled->stats().counters.bytes_sent, 70'000U);
  EXPECT_EQ(pair.accepted->stats().counters.messages_received, 10U);

  const MessengerStats stats = pair.server->stats();
  EXPECT_EQ(stats.counters.bytes_received, 70'000U);
  EXPECT_EQ(stats.counters.faults, 0U);
  EXPECT_EQ(stats.connections, 1U);
  EXPECT_EQ(stats.handshakes, 0U);
  ASSERT_EQ(stats.workers.size(), 2U);
  EXPECT_EQ(
      stats.workers[0].counters.messages_received + stats.workers[1].counters.messages_received,
      10U);

  pair.accepted->mark_down();
  await([&] { return pair.server->connections().empty(); });
  EXPECT_EQ(pair.server.counters().bytes_received, 70'000U) << "totals only grow";
}

TEST(Transfer, AMessageOverOurLimitIsHandedBack) {
  Pair pair(osd(), {.options = "ms_max_message_bytes=8K"});
  MessagePtr message = numbered(1, 8 * kKilobyte);
  message->front.append("x");
  const Recorder<Outcome> outcomes;
  const SendResult result = pair.dialled->send_message(std::move(message), {outcomes});
  EXPECT_EQ(result.error.code(), Errc::too_large);
  EXPECT_TRUE(mentions(result.error, "ms_max_message_bytes"));
  ASSERT_TRUE(result.message);
  result.message->front.clear();
  EXPECT_EQ(result.message->size(), 8 * kKilobyte);

  send(pair.dialled, numbered(2, 8 * kKilobyte, kEcho));
  pair.client.receive_range(2, 3, 8 * kKilobyte);
  pair.client.stop();
  EXPECT_TRUE(outcomes.all().empty());
}

TEST(Transfer, AMessageOverThePeersLimitEndsTheSessionAndIsNotReplayedForEver) {
  Pair pair(osd({Policy::stateful_server(), "ms_max_message_bytes=8K"}),
            {Policy::lossless_client()});
  send(pair.dialled, numbered(1, 8 * kKilobyte + 1));
  for (const Node* node : {&pair.server, &pair.client}) {
    const Error reason = node->await(Event::reset).reason;
    EXPECT_EQ(reason.code(), Errc::too_large);
    EXPECT_TRUE(mentions(reason, "ms_max_message_bytes"));
  }
  EXPECT_EQ(pair.server.unread(), 0U);
}

TEST(Transfer, ADamagedMessageIsNeverDispatched) {
  for (const size_t size : {1000, 500'000}) {
    Pair pair = lossy_pair();
    pair.server.cable().corrupt_after_receiving(size - 100);
    send(pair.dialled, numbered(1, size));
    EXPECT_EQ(pair.server.await(Event::reset).reason.code(), Errc::corrupt);
    EXPECT_EQ(pair.server.unread(), 0U);
  }
}

}  // namespace
}  // namespace msgr::test
