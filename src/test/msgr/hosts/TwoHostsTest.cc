// Verified lossless traffic between two hosts on soft-RoCE, while the link and the peer misbehave.
#include <gtest/gtest.h>

#include <csignal>

#include "test/msgr/hosts/OtherHost.h"
#include "test/msgr/rdma_faults/Load.h"
#include "test/msgr/tools/Process.h"

namespace msgr::test {
namespace {

uint64_t device_counter(const std::string& name) {
  return std::stoull(read_file("/sys/class/infiniband/rxe0/ports/1/hw_counters/" + name));
}

// The guests' emulated link has been seen to stay dead after it was set up again, ARP included.
// A refusal from a closed port shows, without msgr, that it carries packets.
constexpr const char* kRestoreLink = R"sh(
  for try in 1 2 3; do
    ip link set eth0 up
    timeout 5 bash -c ': </dev/tcp/$MSGR_TEST_PEER_IP/1' 2>&1 | grep -q refused && exit
    { ip -s link show eth0; ip neighbour; } >&2
    ip link set eth0 down
  done
  exit 1)sh";

class TwoHosts : public testing::Test {
 protected:
  // Returns once echoes flow over RDMA.
  void start(const std::string& options = {}) {
    client.emplace(NodeOptions{Policy::lossless_client(), options});
    session = (*client)->connect_to(EntityType::osd, start_daemon_there(options));
    start_load();
    advance_over_rdma();
  }

  // Inline, in one buffer, in several, and by RDMA READ.
  void start_load() {
    load.emplace(*client, std::vector{session},
                 std::vector<size_t>{0, 100, 5000, 20 * kKilobyte, 66 * kKilobyte});
  }

  void advance_over_rdma() {
    await([&] { return session->is_connected() && session->info().stack == "rdma"; });
    const uint64_t packets = device_counter("rcvd_pkts");
    load->advance(14);  // Four of them may have arrived already.
    EXPECT_GT(device_counter("rcvd_pkts"), packets + 40);
  }

  void await_fault_from(const std::function<void()>& breakage) {
    const uint64_t faults = session->stats().counters.faults;
    breakage();
    await([&] { return session->stats().counters.faults > faults; });
  }

  void TearDown() override {
    load->finish();
    EXPECT_EQ(client->count(Event::reset), 0U);
    EXPECT_EQ(client->count(Event::remote_reset), restarts);
    EXPECT_EQ(device_counter("send_rnr_err") + device_counter("rcvd_rnr_err"), 0U);
  }

  std::optional<Node> client;
  ConnectionRef session;
  std::optional<Load> load;
  size_t restarts = 0;
};

TEST_F(TwoHosts, OnePercentPacketLossCostsNoMessage) {
  start("ms_async_rdma_ack_timeout=15");
  const std::string lose = "tc qdisc add dev eth0 root netem loss 1%";
  run_here(lose);
  run_there(lose);
  const uint64_t retries = device_counter("completer_retry_err");
  await([&] { return device_counter("completer_retry_err") >= retries + 10; });
  advance_over_rdma();
  run_here("tc qdisc delete dev eth0 root");
  run_there("tc qdisc delete dev eth0 root");
}

TEST_F(TwoHosts, ALinkThatGoesDownAndUpAtEitherEndCostsNoMessage) {
  start("ms_async_rdma_ack_timeout=15 ms_heartbeat_timeout=5 ms_connection_ready_timeout=5");
  await_fault_from([] { run_here("ip link set eth0 down"); });
  run_here(kRestoreLink);
  advance_over_rdma();
  await_fault_from([] { run_there("ip link set eth0 down"); });
  run_there(kRestoreLink);
  advance_over_rdma();
}

TEST_F(TwoHosts, AFrozenPeerIsNoticedAndItsSessionResumesWhenItThaws) {
  start("ms_heartbeat_timeout=3");
  await_fault_from([] { signal_daemon_there(SIGSTOP); });
  EXPECT_EQ(session->last_error().code(), Errc::timed_out) << session->last_error();
  signal_daemon_there(SIGCONT);
  advance_over_rdma();
}

TEST_F(TwoHosts, AKilledPeerIsNoticedWithoutAHeartbeatAndItsSuccessorIsServed) {
  start("ms_heartbeat_timeout=0");
  await_fault_from([] { signal_daemon_there(SIGKILL); });
  start_daemon_there({});
  client->await(Event::remote_reset, ++restarts);
  start_load();
  advance_over_rdma();
}

TEST_F(TwoHosts, WithRoceBlockedTheSessionMovesToTcpAndThenBack) {
  // Without heartbeats, only the device can notice.
  start(
      "ms_type=async+auto ms_async_rdma_ack_timeout=15 ms_async_rdma_probe_interval=0.25 "
      "ms_heartbeat_timeout=0");
  await_fault_from([] { run_there("vm-roce block"); });
  await([&] { return session->is_connected() && session->info().stack == "posix"; });
  EXPECT_NE(session->info().stack_reason, "");
  load->advance();
  run_there("vm-roce unblock");
  advance_over_rdma();
}

}  // namespace
}  // namespace msgr::test
