#include "test/msgr/ceph/CephMonitor.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

TEST(CephAndTheCommand, PingReachesARealMonitor) {
  const CephMonitor monitor;
  const Finished ping = run(client_command("ping", monitor.address().to_string()));
  EXPECT_EQ(ping.status, 0) << ping;
  EXPECT_TRUE(contains(ping.out, "connected to mon.0 at " + monitor.address().to_string()));
  EXPECT_TRUE(contains(ping.out, "stack " + stack_name()));
  EXPECT_TRUE(contains(ping.out, R"(mon.0 says: { "health")"));
  EXPECT_TRUE(contains(ping.out, "reply 3: round trip"));
}

TEST(CephAndTheCommand, PingTakesTheClustersOwnConfigFile) {
  const CephMonitor monitor;
  const Finished ping =
      run(client_command("ping", monitor.address().to_string(), {"-c", monitor.config_path()}));
  EXPECT_EQ(ping.status, 0) << ping;
  EXPECT_EQ(ping.err, "");
}

TEST(CephAndTheCommand, AutoMovesOnFromSharedMemory) {
  const CephMonitor monitor;
  const Finished ping =
      run(client_command("ping", monitor.address().to_string(), {"--ms_type=async+auto"}));
  EXPECT_EQ(ping.status, 0) << ping;
  EXPECT_TRUE(contains(ping.out, "stack posix"));
  EXPECT_TRUE(contains(ping.out, "does not speak shm"));
}

TEST(CephAndTheCommand, PingAuthenticatesToAMonitorWithDefaultSettings) {
  const CephMonitor monitor({.cephx = true});
  const Words ping =
      client_command("ping", monitor.address().to_string(), {"--name", "client.test"});
  for (const Words& keys :
       {Words{"--keyring", monitor.keyring_path()}, Words{"-c", monitor.config_path()}}) {
    const Finished admitted = run(ping + keys);
    EXPECT_EQ(admitted.status, 0) << admitted;
    EXPECT_TRUE(contains(admitted.out, "secure mode"));
  }
  EXPECT_TRUE(failed_with(run(ping), "keyring"));
}

TEST(CephAndTheCommand, RealCephPingReachesServe) {
  for (const char* policy : {"stateless_server", "stateful_server"}) {
    const Server server({"--entity", "mon.0", "--policy", policy});
    const TempFolder folder;
    const Finished ping = run(ceph_ping_command(*Address::parse(server.address), folder));
    EXPECT_EQ(ping.status, 0) << ping;
    EXPECT_TRUE(contains(ping.out, R"("server": "msgr")")) << ping;
  }
}

}  // namespace
}  // namespace msgr::test
