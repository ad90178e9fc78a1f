// Lossless sessions with real Ceph, whose sockets are cut behind both messengers' backs.

#include <sys/socket.h>

#include <atomic>

#include "test/msgr/ceph/CephMonitor.h"
#include "test/msgr/tools/Inbox.h"

namespace msgr::test {
namespace {

constexpr uint16_t kMonitorPing = 2;
constexpr uint16_t kMonitorMap = 4;
constexpr uint16_t kGetMonitorMap = 5;
constexpr uint16_t kMonitorProbe = 67;

/// Shuts down the socket of this process that carries `connection`, if it has one now.
bool cut_socket(const Connection& connection) {
  const ConnectionInfo info = connection.info();
  const auto end_is = [](auto query, int descriptor, const SocketAddress& expected) {
    sockaddr_in6 storage{};
    socklen_t length = sizeof storage;
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    return query(descriptor, address, &length) == 0 &&
           SocketAddress::from_native(address, length) == expected;
  };
  constexpr int kDescriptorsInUse = 256;
  for (int descriptor = 0; descriptor < kDescriptorsInUse; ++descriptor) {
    if (end_is(getsockname, descriptor, info.local_socket) &&
        end_is(getpeername, descriptor, info.peer_socket)) {
      return shutdown(descriptor, SHUT_RDWR) == 0;
    }
  }
  return false;
}

/// Cuts on the connection's worker, between `before` and the flush of what that sends.
void cut_and_await_resumption(const ConnectionRef& connection, Task before = [] {}) {
  ASSERT_TRUE(eventually([&] { return connection->is_connected(); }));
  const uint64_t reconnects = connection->stats().counters.reconnects;
  ASSERT_TRUE(connection->post([connection, before = std::move(before)] {
    before();
    EXPECT_TRUE(cut_socket(*connection));
  }));
  ASSERT_TRUE(eventually([&] { return connection->stats().counters.reconnects > reconnects; }))
      << connection->last_error().message();
}

TestPeer::Options as_monitor(const Policy& policy, int64_t rank = 0) {
  return {.name = {EntityType::mon, rank}, .policy = policy};
}

TEST(LosslessWithCeph, OneSidedAccessIsNotSupportedAndLeavesTheSessionWhole) {
  const CephMonitor monitor;
  Inbox inbox;
  std::atomic<Errc> result = Errc::ok;
  TestPeer peer(inbox.handler(), as_monitor(Policy::lossless_peer_reuse(), 1));
  const ConnectionRef connection = peer.messenger().connect_to(EntityType::mon, monitor.address());
  connection->expose(Buffer::copy_of("range"), Access::read,
                     [&](const Result<Exposure>& exposure) { result = exposure.error().code(); });
  ASSERT_TRUE(eventually([&] { return result == Errc::not_supported; }));

  connection->send_keepalive();
  ASSERT_TRUE(eventually([&] { return connection->last_keepalive_ack() != TimePoint(); }));
  EXPECT_EQ(connection->stats().counters.faults, 0U);
}

TEST(LosslessWithCeph, OurDialGetsEveryReplyOnceAndInOrder) {
  const CephMonitor monitor;
  Inbox inbox;
  // A monitor keeps lossless sessions only with other monitors.
  TestPeer peer(inbox.handler(), as_monitor(Policy::lossless_peer_reuse(), 1));
  const ConnectionRef connection = peer.messenger().connect_to(EntityType::mon, monitor.address());

  // Replies name no request, so the order of two kinds shows a lost or doubled one.
  std::vector<uint16_t> expected;
  const auto ask = [&](size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const bool ping = __builtin_parityl(expected.size()) != 0;
      expected.push_back(ping ? kMonitorPing : kMonitorMap);
      EXPECT_TRUE(connection->send_message(make_message(ping ? kMonitorPing : kGetMonitorMap)));
    }
  };
  size_t answered = 0;
  const auto check_replies_up_to = [&](size_t count) {
    for (; answered < count; ++answered) {
      ASSERT_EQ(inbox.take()->type, expected[answered]) << "reply " << answered;
    }
  };

  for (int round = 0; round < 8; ++round) {
    ask(40);
    ASSERT_NO_FATAL_FAILURE(check_replies_up_to(answered + 10));
    ASSERT_NO_FATAL_FAILURE(cut_and_await_resumption(connection, [&] { ask(5); }));
  }
  ASSERT_NO_FATAL_FAILURE(check_replies_up_to(expected.size()));

  const Counters counters = connection->stats().counters;
  EXPECT_FALSE(connection->info().lossy);
  EXPECT_EQ(counters.messages_received, expected.size());
  EXPECT_GT(counters.messages_sent, expected.size());  // Some had to go out again.
  EXPECT_EQ(counters.peer_restarts, 0U);
}

TEST(LosslessWithCeph, ARealClientResumesAndGetsTheReplayedReply) {
  Inbox inbox;
  const TestPeer server(inbox.handler(), as_monitor(Policy::stateful_server()));
  const TempFolder folder;
  Process client(ceph_ping_command(*Address::parse(server.address()), folder));
  ASSERT_EQ(inbox.take()->type, kGetMonitorMap);
  const MessagePtr ping = inbox.take();
  ASSERT_EQ(ping->type, kMonitorPing);

  const ConnectionRef& connection = ping->connection();
  ASSERT_NO_FATAL_FAILURE(cut_and_await_resumption(connection));
  ASSERT_NO_FATAL_FAILURE(cut_and_await_resumption(connection));
  ASSERT_TRUE(connection->post([&] {
    EXPECT_TRUE(cut_socket(*connection));
    answer_ping(*ping, "survived three cuts");
  }));

  EXPECT_TRUE(contains(client.wait().out, "survived three cuts"));
  const Counters counters = connection->stats().counters;
  EXPECT_EQ(counters.reconnects, 3U);
  EXPECT_EQ(counters.messages_received, 2U);
  EXPECT_EQ(counters.peer_restarts, 0U);
}

TEST(LosslessWithCeph, ARealMonitorThatDialsUsKeepsItsSession) {
  Inbox inbox;
  const TestPeer peer(inbox.handler(), as_monitor(Policy::stateful_server(), 1));
  const CephMonitor monitor(
      {.config = "mon_probe_timeout = 0.05\n", .second_monitor = *Address::parse(peer.address())});
  const MessagePtr first = inbox.take();
  ASSERT_EQ(first->type, kMonitorProbe);
  const ConnectionRef& connection = first->connection();

  for (int round = 0; round < 4; ++round) {
    ASSERT_NO_FATAL_FAILURE(cut_and_await_resumption(
        connection, [&] { EXPECT_TRUE(connection->send_message(make_message(kMonitorPing))); }));
    for (uint16_t type = 0; type != kMonitorPing;) {
      const MessagePtr message = inbox.take();
      EXPECT_EQ(message->connection(), connection);
      EXPECT_EQ(message->session(), first->session());
      type = message->type;
    }
  }
  EXPECT_EQ(connection->stats().counters.peer_restarts, 0U);
}

}  // namespace
}  // namespace msgr::test
