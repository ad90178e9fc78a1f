// What the TCP stack promises beyond the contract.

#include <fcntl.h>
#include <netinet/tcp.h>

#include "msg/async/posix/PosixSocket.h"
#include "msg/async/posix/PosixStack.h"
#include "test/msgr/stack/contract/Host.h"

namespace msgr::test {
namespace {

using Tcp = StackContract;

bool mentions(const Error& error, std::string_view text) {
  return error.message().find(text) != std::string::npos;
}

SocketAddress end_of(int descriptor, int (*get_name)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  get_name(descriptor, address, &length);
  return SocketAddress::from_native(address, length);
}

/// The value of an option of this process's socket that has the given ends.
int socket_option(const SocketInfo& ends, int level, int name) {
  int value = -1;
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    if (end_of(descriptor, getsockname) == ends.local &&
        end_of(descriptor, getpeername) == ends.peer) {
      socklen_t length = sizeof value;
      getsockopt(descriptor, level, name, &value, &length);
    }
  }
  return value;
}

TEST_F(Tcp, ErrorsNameTheCauseAndTheRemedy) {
  EXPECT_TRUE(mentions(server.stack().listen(listener.address()).error(), "choose another"));
  EXPECT_EQ(server.stack().listen({}).error().code(), Errc::invalid_argument);

  const SocketAddress foreign = *SocketAddress::parse("198.51.100.77:3300");
  const Error error = server.stack().listen(foreign).error();
  EXPECT_EQ(error.code(), Errc::address_unavailable);
  EXPECT_TRUE(mentions(error, "198.51.100.77:3300") && mentions(error, "address of this host"));

  for (const auto& [source, code] :
       {std::pair{foreign, Errc::address_unavailable}, {test_ip6(), Errc::invalid_argument}}) {
    Probe& dialled = client.make_socket({.peer = listener.address(), .source = source});
    dialled.start();
    ASSERT_TRUE(dialled.await_closed());
    EXPECT_EQ(dialled.reason().code(), code);
    EXPECT_TRUE(mentions(dialled.reason(), source.to_string()));
  }
}

TEST_F(Tcp, ADialWithoutDescriptorsSaysSo) {
  const DescriptorFamine famine;
  const Probe& dialled = client.dial(listener.address());
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_EQ(dialled.reason().code(), Errc::no_resources);
  EXPECT_TRUE(mentions(dialled.reason(), "ulimit -n"));
}

TEST_F(Tcp, ASocketThatReachesItselfIsRefusedAndLeavesThePortFree) {
  for (const bool by_wildcard : {false, true}) {
    const SocketAddress address = private_test_address();
    const SocketAddress wildcard = SocketAddress::parse("0.0.0.0")->with_port(address.port());
    Probe& dialled =
        client.make_socket({.peer = by_wildcard ? wildcard : address, .source = address});
    dialled.start();
    ASSERT_TRUE(dialled.await_closed());
    EXPECT_EQ(dialled.reason().code(), Errc::refused);
    EXPECT_EQ(server.stack().listen(address).error().message(), "");
  }
}

TEST_F(Tcp, AnIpv6ListenerLeavesThePortOfIpv4Free) {
  const uint16_t port = server.listen(private_test_address()).address().port();
  const auto six = server.stack().listen(SocketAddress::parse("::")->with_port(port));
  EXPECT_EQ(six.error().message(), "");
}

TEST_F(Tcp, TheOptionsReachBothEnds) {
  Host tuned(
      {.options =
           "ms_tcp_nodelay=false ms_tcp_rcvbuf=50000 ms_tcp_dscp=46 ms_tcp_notsent_lowat=1M"});
  const Link plain = link_up();
  const Link other = test::link_up(tuned, tuned.serve());
  for (Probe* end : {&plain.dialled, &plain.accepted}) {
    EXPECT_EQ(socket_option(end->info(), IPPROTO_TCP, TCP_NODELAY), 1);
    EXPECT_EQ(socket_option(end->info(), IPPROTO_TCP, TCP_NOTSENT_LOWAT), 128 << 10);
    EXPECT_EQ(socket_option(end->info(), IPPROTO_IP, IP_TOS) >> 2, 0);
  }
  for (Probe* end : {&other.dialled, &other.accepted}) {
    EXPECT_EQ(socket_option(end->info(), IPPROTO_TCP, TCP_NODELAY), 0);
    EXPECT_EQ(socket_option(end->info(), IPPROTO_TCP, TCP_NOTSENT_LOWAT), 1 << 20);
    EXPECT_EQ(socket_option(end->info(), IPPROTO_IP, IP_TOS) >> 2, 46);
    EXPECT_EQ(socket_option(end->info(), SOL_SOCKET, SO_RCVBUF), 100000);  // The kernel doubles it.
  }
}

TEST_F(Tcp, TheStartOfALongDestinationIsReportedThoughTheRestNeverComes) {
  const auto [dialled, accepted] = link_up();
  accepted.receive_into(Buffer::allocate(4_MiB));
  for (size_t sent = 100; sent <= 300; sent += 100) {
    dialled.send(pattern(100, 1));
    ASSERT_TRUE(eventually([&, &receiver = accepted] { return receiver.placed_bytes() == sent; }));
  }
}

TEST_F(Tcp, AWakeThresholdStaysBelowWhatIsMissingAndLapses) {
  const SocketHandle handle(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto threshold_bytes = [&handle] {
    int value = 0;
    socklen_t length = sizeof value;
    getsockopt(handle.get(), SOL_SOCKET, SO_RCVLOWAT, &value, &length);
    return static_cast<size_t>(value);
  };
  std::optional<WakeThreshold> threshold;
  run_on(server.worker(), [&] {
    threshold.emplace(server.worker(), handle);
    for (const auto& [missing, expected] : {std::pair<size_t, size_t>{4_MiB, 1_MiB},
                                            {512_KiB, 384_KiB},
                                            {200_KiB, 1},
                                            {4_MiB, 1_MiB}}) {
      threshold->await(missing);
      EXPECT_EQ(threshold_bytes(), expected);
    }
  });
  EXPECT_TRUE(eventually([&] { return threshold_bytes() == 1; }));
  run_on(server.worker(), [&] { threshold.reset(); });
}

TEST(UnsentLimit, FollowsTheLinksRateBothWays) {
  UnsentLimit limit(128 << 10);
  const auto settle_at = [&limit](int64_t bytes_per_microsecond) {
    for (int stalls = 0; stalls < 8; ++stalls) {
      limit.on_drained(std::chrono::microseconds(limit.bytes() / 2 / bytes_per_microsecond));
    }
    return limit.bytes();
  };
  EXPECT_EQ(settle_at(125), 128 << 10) << "1 Gb/s";
  EXPECT_EQ(settle_at(12'500), 4 << 20) << "100 Gb/s";
  EXPECT_LE(settle_at(125), 250'000);
  EXPECT_EQ(settle_at(1), 128 << 10);
  EXPECT_FALSE(UnsentLimit(0).on_drained({}));
}

TEST_F(Tcp, AStarvedListenerWarnsOnceDoesNotSpinAndLosesNoPeer) {
  struct TurnCounter final : Poller {
    bool poll() override { return ++turns < 0; }
    bool prepare_to_sleep() override { return true; }
    int turns = 0;
  } counter;
  std::atomic<int> warnings = 0;
  Host host({.log = [&](LogLevel, std::string_view) { ++warnings; }});
  Listener& starved = host.listen();
  Probe& dialled = client.dial(starved.address());
  ASSERT_TRUE(dialled.await_connected());
  {
    const DescriptorFamine famine;
    std::unique_ptr<PollHook> hook;
    run_on(host.worker(), [&] { hook = host.worker().add_poller(counter); });
    starved.start();
    let_time_pass(host.worker(), std::chrono::milliseconds(120));
    run_on(host.worker(), [&] { hook.reset(); });
  }
  EXPECT_LT(counter.turns, 200);
  EXPECT_TRUE(transfer(dialled, starved.next(), pattern(100, 1)));
  EXPECT_EQ(warnings, 1);
}

TEST_F(Tcp, AConnectionEndsEvenIfAnotherDescriptorRefersToIt) {
  Listener& shared = server.listen(private_test_address());
  shared.start();
  const auto [dialled, accepted] = test::link_up(client, shared);
  std::vector<SocketHandle> as_after_fork;
  for (int descriptor = 3; descriptor < 100; ++descriptor) {
    as_after_fork.emplace_back(fcntl(descriptor, F_DUPFD_CLOEXEC, 100));
  }
  dialled.destroy();
  EXPECT_TRUE(accepted.await_closed());
  shared.destroy();
  EXPECT_EQ(server.stack().listen(shared.address()).error().message(), "");
}

TEST_F(Tcp, WhatThePeerSaidBeforeItLeftArrivesEvenIfASendFailsFirst) {
  const auto [dialled, accepted] = link_up();
  dialled.set_receiving(false);
  accepted.send(pattern(100, 1));
  accepted.destroy();
  const auto send_fails = [&sender = dialled] {
    const size_t before = sender.taken_bytes();
    sender.send(pattern(1, 1));
    return sender.taken_bytes() == before;
  };
  ASSERT_TRUE(eventually(send_fails));
  dialled.set_receiving(true);
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_EQ(dialled.received_bytes(), 100U);
}

TEST_F(Tcp, LargeSectionsBypassTheScratchBufferAndArePlacedInSteps) {
  constexpr size_t kHeadBytes = 100;
  constexpr size_t kFrameBytes = kHeadBytes + 1_MiB;
  constexpr size_t kFrames = 16;
  const auto [dialled, accepted] = link_up();
  accepted.set_hooks({.received = [](Probe& probe, Bytes bytes) {
    EXPECT_LE(bytes.size(), 256_KiB);
    const size_t at = probe.received_bytes() % kFrameBytes;
    if (at >= kHeadBytes && !probe.has_destination()) {
      probe.receive_into(Buffer::allocate(kFrameBytes - at));
    }
  }});
  ASSERT_TRUE(transfer(dialled, accepted, pattern(kFrames * kFrameBytes, 1)));
  EXPECT_LE(accepted.received_bytes() - accepted.placed_bytes(), 4_KiB + kFrames * 1_KiB);
  EXPECT_EQ(server.stack().stats().copied_bytes, 0U);
}

TEST_F(Tcp, ManySmallFramesArriveInFewReads) {
  const auto [dialled, accepted] = link_up();
  accepted.set_receiving(false);
  for (int count = 0; count < 200; ++count) {
    dialled.send(pattern(100, count));
  }
  settle();
  accepted.set_receiving(true);
  ASSERT_TRUE(accepted.await_received(size_t{200} * 100));
  EXPECT_LT(accepted.events(), 20U);
}

TEST(TcpAlone, AnIdleSocketIsSmall) { EXPECT_LE(sizeof(PosixSocket), 320U); }

}  // namespace
}  // namespace msgr::test
