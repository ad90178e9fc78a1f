// Two hosts on siw, where a SEND completes as soon as the sender's own TCP has taken it.
#include <gtest/gtest.h>

#include "msg/os/SocketHandle.h"
#include "test/msgr/hosts/OtherHost.h"
#include "test/msgr/rdma_faults/Load.h"

namespace msgr::test {
namespace {

std::string frames_here(const std::string& verb) {
  return run_here("'" MSGR_IWARP_FRAMES "' " + verb + " eth0");
}

uint64_t sends_received() { return std::stoull(frames_here("sends")); }

TEST(IwarpHosts, WithIwarpBlockedTheSessionMovesToTcpAndThenBack) {
  // Nothing tells siw of a dead path until TCP gives up, so the heartbeats must.
  const std::string options =
      "ms_type=async+auto ms_async_rdma_probe_interval=0.25 ms_heartbeat_timeout=3";
  frames_here("watch");
  Node client({Policy::lossless_client(), options});
  const Address daemon = start_daemon_there(options);
  const ConnectionRef session = client->connect_to(EntityType::osd, daemon);
  const Load load(client, {session});
  // Returns how many SENDs came with the echoes.
  const auto advance_over = [&](std::string_view stack) {
    await([&] { return session->is_connected() && session->info().stack == stack; });
    const uint64_t before = sends_received();
    load.advance(14);  // Four of them may have arrived already.
    return sends_received() - before;
  };

  EXPECT_GT(advance_over("rdma"), 0U);
  run_there("vm-iwarp block " + std::to_string(daemon.socket.port()));
  advance_over("posix");
  EXPECT_NE(session->info().stack_reason, "");
  run_there("vm-iwarp unblock");
  EXPECT_GT(advance_over("rdma"), 0U);

  load.finish();
  EXPECT_EQ(client.count(Event::reset) + client.count(Event::remote_reset), 0U);
  EXPECT_EQ(frames_here("overruns"), "0\n");
}

// With small packets and a delay, the message needs several round trips and the side channel's
// close only half of one.
TEST(IwarpHosts, AnOrderlyCloseDoesNotOvertakeTheLastMessage) {
  run_here("ip link set lo mtu 1500 && tc qdisc add dev lo root netem delay 20ms");
  {
    constexpr size_t kBytes = 30 * kKilobyte;
    // One SEND holds the message, so the socket has taken all of it before the messenger stops.
    Pair pair = lossy_pair("ms_async_rdma_buffer_size=64K");
    send(pair.dialled, numbered(0, kBytes));
    pair.dialled->close_after_flush([](const Error&) {});
    await_flush(pair.dialled);
    pair.client.stop();
    EXPECT_NO_THROW(pair.server.receive_range(0, 1, kBytes));
  }
  run_here("ip link set lo mtu 65536 && tc qdisc delete dev lo root");
}

void expect_dials_to_succeed(int dials) {
  const Node server(osd({Policy::stateless_server()}));
  Node client;
  for (int count = 0; count < dials; ++count) {
    const ConnectionRef connection = client.connect_to(server, {.anonymous = true});
    await([&] { return connection->is_connected() || connection->last_error(); });
    EXPECT_FALSE(connection->last_error()) << connection->last_error();
  }
}

TEST(IwarpHosts, AConnectionNeverPicksAPortThatTheHostsTcpUses) {
  const auto use_ports = [](const std::string& range) {
    run_here("echo " + range + " >/proc/sys/net/ipv4/ip_local_port_range");
  };
  use_ports("61000 61199");
  std::vector<SocketHandle> taken;
  while (taken.size() < 100) {
    const SocketHandle& one = taken.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    EXPECT_EQ(listen(one.get(), 1), 0);
  }
  expect_dials_to_succeed(10);
  use_ports("32768 60999");
}

}  // namespace
}  // namespace msgr::test
