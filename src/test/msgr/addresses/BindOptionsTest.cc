// public_addr and its kin, and waiting for an address.

#include <csignal>
#include <future>

#include "msg/async/address/BindPlan.h"
#include "test/msgr/addresses/Lan.h"
#include "test/msgr/auth/BareSocket.h"
#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

struct PlanCase {
  const char* file;
  const char* bind;
  const char* listens;
  const char* publishes;
  const char* warning = "";
  Network network = Network::public_network;
};

TEST(BindPlan, FollowsTheOptionsWhereTheProgramLeavesTheChoice) {
  constexpr Network kCluster = Network::cluster_network;
  const PlanCase cases[] = {
      {"public addr = 192.0.2.1", "0.0.0.0:1/7", "192.0.2.1:1/7", "192.0.2.1:0/7"},
      {"public addr = 192.0.2.1:2/24", "0.0.0.0", "192.0.2.1:2", "192.0.2.1:2"},
      {"public addr = 192.0.2.1:2", "0.0.0.0:1", "192.0.2.1:1", "192.0.2.1", "with the port 1"},
      {"public addr = 192.0.2.1:2\npublic bind addr = 0.0.0.0:2", "0.0.0.0:1", "0.0.0.0:1",
       "192.0.2.1", "with the port 1"},
      {"public addr = v1:192.0.2.1:2", "0.0.0.0:1", "192.0.2.1:1", "192.0.2.1"},
      {"public addrv = [v1:192.0.2.1:2,v2:192.0.2.1:3]", "0.0.0.0", "192.0.2.1:3", "192.0.2.1:3"},
      {"public addr = 203.0.113.5:2\npublic bind addr = 192.0.2.1:3", "0.0.0.0", "192.0.2.1:3",
       "203.0.113.5:2"},
      {"public addr = 203.0.113.5:2\npublic bind addr = 192.0.2.1", "192.0.2.1:1", "192.0.2.1:1",
       "203.0.113.5:2"},
      {"public addr = 192.0.2.1\npublic bind addr = 0.0.0.0", "0.0.0.0:1", "0.0.0.0:1",
       "192.0.2.1"},
      {"public addr = 203.0.113.5:2", "0.0.0.0:1", "0.0.0.0:1", "203.0.113.5:2", "forwarded"},
      {"public addr = 192.0.2.1", "127.0.0.1:1", "127.0.0.1:1", "127.0.0.1:1", "not published"},
      {"public addr = 2001:db8::1", "0.0.0.0:1", "0.0.0.0:1", "0.0.0.0:1", "other IP version"},
      {"public addr = node1", "0.0.0.0:1", "0.0.0.0:1", "0.0.0.0:1", "numeric host"},
      {"public addr = -", "0.0.0.0:1", "0.0.0.0:1", "0.0.0.0:1"},
      {"public bind addr = 192.0.2.9", "0.0.0.0:1", "0.0.0.0:1", "0.0.0.0:1", "no address of"},
      {"public network = 10.0.0.0/8, 198.51.100.128/25 192.0.2.0/24", "0.0.0.0:1",
       "198.51.100.129:1", "198.51.100.129:1"},
      {"public network = 0.0.0.0/0,::/0", "[0.0.0.0:1,[::]:2]", "[192.0.2.1:1,[2001:db8::1]:2]",
       "[192.0.2.1:1,[2001:db8::1]:2]"},
      {"public network = 192.0.2.0/24", "127.0.0.1:1", "127.0.0.1:1", "127.0.0.1:1"},
      {"public network = 198.51.100.0/25", "0.0.0.0:1", "0.0.0.0:1", "0.0.0.0:1", "no interface"},
      {"public network = {net}/33", "0.0.0.0:1", "0.0.0.0:1", "0.0.0.0:1", "not a network"},
      {"cluster network = 192.0.2.0/24", "0.0.0.0:1", "0.0.0.0:1", "0.0.0.0:1"},
      {"public network = 192.0.2.0/24", "0.0.0.0:1", "192.0.2.1:1", "192.0.2.1:1", "", kCluster},
      {"public addr = 192.0.2.1\ncluster network = 198.51.100.0/24", "0.0.0.0:1",
       "198.51.100.129:1", "198.51.100.129:1", "", kCluster},
      {"cluster addr = 192.0.2.1\ncluster network = 198.51.100.0/24", "0.0.0.0:1", "192.0.2.1:1",
       "192.0.2.1", "", kCluster},
  };
  const auto interfaces = [] {
    std::vector<SocketAddress> all;
    for (const Address& own : list_of("[127.0.0.1,192.0.2.1,198.51.100.129,fe80::1,2001:db8::1]")) {
      all.push_back(own.socket);
    }
    return all;
  };
  const TempFolder folder;
  for (const PlanCase& each : cases) {
    SCOPED_TRACE(each.file);
    std::string warnings;
    const LogSink sink = [&](LogLevel /*level*/, std::string_view line) { warnings += line; };
    const Config config = *Config::load(
        {.path = folder.write("a.conf", each.file), .environment = false, .log = sink});
    const BindPlan plan =
        plan_bind({list_of(each.bind)}, each.network, config, Logger(sink), interfaces);
    EXPECT_EQ(plan.listen, list_of(each.listens));
    EXPECT_EQ(plan.publish.empty() ? plan.listen : plan.publish, list_of(each.publishes));
    EXPECT_TRUE(contains(warnings, each.warning));
    EXPECT_EQ(warnings.empty(), *each.warning == 0) << warnings;
  }
}

class Binding : public testing::Test {
 protected:
  static NodeOptions unbound(const std::string& options) {
    NodeOptions node = osd({.policy = Policy::stateless_server(), .options = options});
    node.start = Start::manually;
    return node;
  }
  static Finished ping(const std::string& address) {
    return run(client_command("ping", address, {"--count", "1"}));
  }

  Lan lan_{2};  // The test begins on the last host.
};

TEST_F(Binding, ServeStandsBehindAForwardedPort) {
  BareStack bare_stack;
  const std::string outside = bare_stack.listen_as_relay().to_string();
  bare_stack.set_relay_target(*SocketAddress::parse("192.0.2.2:6800"));
  for (const Words& arguments :
       {Words{"--public_bind_addr=192.0.2.2:6800"}, Words{"--bind", "192.0.2.2:6800"}}) {
    Process server(command("serve", arguments + Words{"--public_addr", outside}));
    server.await_line("listening on ");
    EXPECT_TRUE(contains(ping(outside).out, "connected to osd.0 at v2:" + outside + "/0:"));
    EXPECT_EQ(ping("192.0.2.2:6800").status, 0);
  }
  const Server unaware({"--bind", "0.0.0.0:6800"});
  EXPECT_TRUE(failed_with(ping(outside), "the port differs"));
}

TEST_F(Binding, ANetworkChoosesTheInterfaceForRebindToo) {
  Node server(unbound("public_network=192.0.2.0/24"));
  must(server->bind("0.0.0.0:6800"));
  must(server->start());
  EXPECT_EQ(server->addresses(), list_of("192.0.2.2:6800"));
  EXPECT_TRUE(failed_with(ping("127.0.0.1:6800"), "refused"));
  must(server->rebind());
  EXPECT_EQ(server.address().socket.host(), "192.0.2.2");
  lan_.enter(1);
  Node client;
  client.round_trip(client.connect_to(server));
}

TEST_F(Binding, ABusyPortThatOnlyAnOptionNamesGivesWayToAFreeOne) {
  const std::string own = "public_addr=192.0.2.2:6800";
  Node first(unbound(own));
  must(first->bind("0.0.0.0:0"));
  must(first->start());
  EXPECT_EQ(first->addresses(), list_of("192.0.2.2:6800"));

  const std::string patient = own + " ms_bind_retry_count=2 ms_bind_retry_delay=0.05";
  const std::string forwarded = "public_addr=203.0.113.5:7003 public_bind_addr=192.0.2.2:6800";
  for (const std::string& options : {own, patient, forwarded}) {
    Node second(unbound(options));
    must(second->bind("0.0.0.0:0"));
    must(second->start());
    EXPECT_TRUE(second.logged("a free one is taken"));
    EXPECT_EQ(static_cast<bool>(second.logged("trying again")), options == patient);
    ASSERT_EQ(second.address().socket.host(), "192.0.2.2");
    EXPECT_NE(second.address().socket.port(), 6800);
    Node client;
    client.round_trip(client.connect_to(second));
  }
  EXPECT_EQ(Node(unbound(own))->bind("0.0.0.0:6800").code(), Errc::address_in_use);
  EXPECT_TRUE(failed_with(run(command("serve", {"--" + own})), "6800"));
}

/// An address stays tentative for as long as its link has no carrier.
constexpr const char* kTentativeAddress =
    "link add name late up type veth peer name far\n address add 2001:db8:1::1/64 dev late\n";

TEST_F(Binding, WaitsForATentativeAddressByDefault) {
  Lan::ip(kTentativeAddress);
  Node server(unbound(""));
  auto bound = std::async(std::launch::async, [&] { return server->bind("[2001:db8:1::1]:6800"); });
  await([&] { return server.logged("tentative"); });
  Lan::ip("link set far up\n");
  EXPECT_EQ(bound.get().message(), "");
}

TEST_F(Binding, GivesUpOnATentativeAddressWhenItsTriesAreUsedUp) {
  Lan::ip(kTentativeAddress);
  Node server(unbound("ms_bind_retry_count=2 ms_bind_retry_delay=0.1"));
  const Error error = server->bind("[2001:db8:1::1]:6800");
  EXPECT_EQ(error.code(), Errc::address_unavailable);
  EXPECT_TRUE(mentions(error, "tentative"));
  EXPECT_TRUE(server.logged("trying again for 0.1 s"));
}

TEST_F(Binding, WaitsForAMissingAddressOnlyIfAsked) {
  Node hasty(unbound(""));
  EXPECT_EQ(hasty->bind("[2001:db8::9]:6800").code(), Errc::address_unavailable);
  EXPECT_FALSE(hasty.logged("trying again"));

  Node patient(unbound("ms_bind_retry_count=100 ms_bind_retry_delay=soon"));
  auto bound = std::async(std::launch::async, [&] { return patient->bind("192.0.2.9:6800"); });
  await([&] { return patient.logged("trying again"); });
  Lan::ip("address add 192.0.2.9/24 dev eth0\n");
  EXPECT_EQ(bound.get().message(), "");
  EXPECT_TRUE(patient.logged("ms_bind_retry_delay cannot be 'soon'"));
}

TEST_F(Binding, ShutdownAndSignalsEndTheWait) {
  Node node(unbound("ms_bind_retry_count=1000"));
  auto bound = std::async(std::launch::async, [&] { return node->bind("192.0.2.9:6800"); });
  await([&] { return node.logged("trying again"); });
  node->shutdown();
  EXPECT_EQ(bound.get().code(), Errc::wrong_state);

  Process server(command("serve", {"--bind", "192.0.2.9", "--ms_bind_retry_count=1000"}));
  await([&] { return static_cast<bool>(contains(server.err(), "trying again")); });
  server.signal(SIGTERM);
  EXPECT_EQ(server.wait().status, 128 + SIGTERM);
}

}  // namespace
}  // namespace msgr::test
