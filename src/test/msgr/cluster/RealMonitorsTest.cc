// Against Ceph's own monitors. examples/mini-rados has the tests with its OSD and its clients.

#include "test/msgr/cluster/RealMonitors.h"

#include "test/msgr/cluster/FakeMonitor.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kFsidCommand = R"({"prefix": "fsid"})";

NodeOptions real_member(const RealMonitors& monitors, const std::string& name,
                        const std::string& mon_host) {
  const bool client = name.starts_with("client.");
  return {.policy = client ? Policy::lossy_client() : Policy::stateless_server(),
          .options = "auth_service_required=cephx ms_max_backoff=0.5 keyring=" +
                     monitors.keyring_of(name) + " mon_host=" + mon_host,
          .start = client ? Start::unbound : Start::listening,
          .messenger = options_for(name)};
}

TEST(RealCluster, AClientAndADaemonKeepWorkingThroughRotationsAndARestart) {
  constexpr auto kTicketLife = 8s;
  RealMonitors monitors(
      1, "auth_service_ticket_ttl = 8\nauth_mon_ticket_ttl = 60\nmon_tick_interval = 1\n");
  const Node daemon(real_member(monitors, "osd.9", monitors.mon_host()));
  Node client(real_member(monitors, "client.reader", monitors.mon_host()));
  const uint64_t global_id = logged_in(client).global_id;
  logged_in(daemon);
  const ConnectionRef lasting = client.round_trip(client.connect_to(daemon));

  // A daemon holds three keys, so by the end none of its first ones is left.
  const TimePoint began = std::chrono::steady_clock::now();
  bool restarted = false;
  for (Duration time{}; time < 3 * kTicketLife + 2s;
       time = std::chrono::steady_clock::now() - began) {
    if (time > kTicketLife && !std::exchange(restarted, true)) {
      monitors.kill(0);
      monitors.start(0);
    }
    client.round_trip(client.connect_to(daemon, {.anonymous = true}))->mark_down();
    std::this_thread::sleep_for(250ms);
  }
  client.round_trip(lasting);
  must(run_command(client, kFsidCommand).error);
  const ConnectionInfo latest =
      daemon.await(Event::accept, daemon.count(Event::accept)).connection->info();
  EXPECT_EQ(latest.authenticated_name, "client.reader");
  EXPECT_EQ(latest.peer_caps, "allow r pool=data");
  EXPECT_EQ(latest.peer_global_id, global_id);
  EXPECT_EQ(client.count(Event::reset), 0U);
}

TEST(RealCluster, TheClientMovesOnWhenItsMonitorDies) {
  RealMonitors monitors(3, "mon_election_timeout = 1\nmon_lease = 2\n");
  const std::string all = monitors.mon_host();
  const Node client(real_member(monitors, "client.reader", all.substr(all.rfind(',') + 1)));
  const MonitorStatus before = logged_in(client);
  monitors.kill(monitors.index_of(before.monitor_addresses));
  const MonitorReply reply = run_command(client, kFsidCommand);
  must(reply.error);
  EXPECT_TRUE(mentions(reply.output.to_string(), "11111111-2222"));
  const MonitorStatus after = logged_in(client);
  EXPECT_NE(after.monitor_addresses, before.monitor_addresses);
  EXPECT_EQ(after.global_id, before.global_id);

  const Error misspelt = run_command(client, R"({"prefix": "no such thing"})").error;
  EXPECT_EQ(misspelt.code(), Errc::invalid_argument) << misspelt;
  const Error capless =
      run_command(Node(real_member(monitors, "client.capless", all)), kFsidCommand).error;
  EXPECT_EQ(capless.code(), Errc::permission_denied);
  EXPECT_TRUE(mentions(capless, "mon caps"));
}

}  // namespace
}  // namespace msgr::test
