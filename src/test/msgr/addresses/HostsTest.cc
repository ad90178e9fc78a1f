// What is meant for one daemon reaches it or nobody, with messengers on several hosts.

#include <fmt/core.h>

#include "test/msgr/addresses/Lan.h"
#include "test/msgr/auth/RawPeer.h"
#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

constexpr const char* kDualStack = "[v2:0.0.0.0:6800,v2:[::]:6800]";

class Hosts : public testing::Test {
 protected:
  Node& daemon(int host, std::string_view bind, const Policy& policy = Policy::lossless_peer()) {
    lan_.enter(host);
    NodeOptions options = osd({.policy = policy, .cable = true}, std::ssize(nodes_) + 1);
    options.start = Start::manually;
    Node& node = nodes_.emplace_back(options);
    must(node->bind(bind));
    must(node->start());
    return node;
  }

  Node& client(int host, const Policy& policy = Policy::lossless_client()) {
    lan_.enter(host);
    return nodes_.emplace_back(NodeOptions{.policy = policy, .cable = true});
  }

  static ConnectionRef reach(Node& from, std::string_view addresses) {
    return from.round_trip(from->connect_to(EntityType::osd, list_of(addresses)));
  }
  static std::string known_as(const ConnectionRef& connection) {
    return to_string(connection->info().peer_addresses);
  }

  Lan lan_{3};
  std::deque<Node> nodes_;
};

TEST_F(Hosts, ALocalPingDoesNotChangeWhatOtherHostsAreTold) {
  for (const char* bind : {"0.0.0.0:6800", kDualStack}) {
    std::deque<Server> servers;
    for (const int host : {1, 2}) {
      lan_.enter(host);
      servers.emplace_back(Words{"--bind", bind, "--policy", "stateful_server", "--entity",
                                 "osd." + std::to_string(host)});
      ASSERT_EQ(run(client_command("ping", "127.0.0.1:6800", {"--count", "1"})).status, 0);
    }
    Node& third = client(3);
    const ConnectionRef first = third->connect_to(EntityType::osd, list_of("192.0.2.1:6800"));
    const ConnectionRef second = third->connect_to(EntityType::osd, list_of("192.0.2.2:6800"));
    third.await(Event::connect, 2);
    EXPECT_EQ(known_as(first), "v2:192.0.2.1:6800/0");
    EXPECT_EQ(known_as(second), "v2:192.0.2.2:6800/0");
    EXPECT_EQ(third->connect_to(EntityType::osd, second->info().peer_addresses), second);
    third.stop();
  }
}

TEST_F(Hosts, AnAddressThatRepeatsOnHostsStaysOnItsOwn) {
  Node& server = daemon(2, "0.0.0.0:6800", Policy::stateful_server());
  Lan::ip("address add 172.17.0.1/32 dev lo\n");
  reach(client(2), "172.17.0.1:6800");
  EXPECT_EQ(server->addresses(), list_of("172.17.0.1:6800"));
  EXPECT_EQ(known_as(reach(client(1), "192.0.2.2:6800")), "v2:192.0.2.2:6800/0");
  EXPECT_EQ(server->addresses(), list_of("192.0.2.2:6800"));
  reach(client(2), "172.17.0.1:6800");
  EXPECT_EQ(server->addresses(), list_of("192.0.2.2:6800"));
}

TEST_F(Hosts, AClientOfADaemonThatStopsIsNotAnsweredByItsOwnHostsDaemon) {
  const char* bind = "[v2:127.0.0.1:6800,v2:192.0.2.2:6800,v2:[::]:6800]";
  Node& near = daemon(1, kDualStack, Policy::stateful_server());
  Node& far = daemon(2, bind, Policy::stateful_server());
  Node& user = client(1);
  const ConnectionRef connection = reach(user, "192.0.2.2:6800");
  far.stop();
  send(connection, numbered(1));
  await([&] { return user.count(Event::refused) >= 6 || near.count(Event::accept) > 0; });
  EXPECT_EQ(near.count(Event::accept), 0U);
}

TEST_F(Hosts, AListThatWasPassedOnLeadsOnlyToItsOwner) {
  const char* with_loopback = "[v2:127.0.0.1:6800,v2:192.0.2.2:6800,v2:[::]:6800]";
  Node& one = daemon(1, kDualStack);
  Node& two = daemon(2, with_loopback);
  EXPECT_EQ(one.round_trip(one.connect_to(two))->info().peer_name, two->name());
  EXPECT_EQ(to_string(one->addresses()), "[v2:192.0.2.1:6800/0,v2:[::]:6800/0]");

  Node& third = client(3);
  const ConnectionRef to_one = third.round_trip(third.connect_to(one));
  third->mark_down(two->addresses());
  EXPECT_EQ(third.round_trip(third.connect_to(two))->info().peer_name, two->name());
  EXPECT_TRUE(to_one->is_connected());
}

TEST_F(Hosts, DaemonsThatListenOnLoopbackAreKeptApartAndNeverDialledBack) {
  Node& hub = daemon(3, "192.0.2.3:7000");
  Node& neighbour = daemon(3, "127.0.0.1:6800");
  const std::vector<Node*> diallers = {&daemon(1, "127.0.0.1:6800"), &daemon(1, "127.0.0.2:6800"),
                                       &daemon(1, "192.0.2.1:6800"), &daemon(2, "127.0.0.1:6800")};
  for (Node* dialler : diallers) {
    reach(*dialler, "192.0.2.3:7000");
  }
  EXPECT_EQ(hub->connections().size(), diallers.size());
  EXPECT_EQ(hub.count(Event::remote_reset), 0U);

  const ConnectionRef accepted = hub.await(Event::accept).connection;
  EXPECT_EQ(accepted->info().peer_addresses.at(0).socket.to_string(), "192.0.2.1:0");
  diallers[0]->stop();
  await_state(accepted, ConnectionState::standby);
  send(accepted, numbered(1));
  EXPECT_EQ(reach(hub, "127.0.0.1:6800")->info().peer_name, neighbour->name());

  // The name outlasts a restart, so the session's owner is known again.
  Node& restarted = daemon(1, "127.0.0.1:6800");
  restarted.connect_to(hub);
  EXPECT_EQ(hub.await(Event::remote_reset).connection, accepted);
  restarted.receive_range(1, 2);
}

TEST_F(Hosts, OldPeersThatClaimHostLocalAddressesAreKeptApartAndResume) {
  const Node& server = daemon(3, "[v2:192.0.2.3:7000,v2:[2001:db8::3]:7000]");
  const AddressList claims = list_of(
      "[v2:127.0.0.1:6800,v2:[::]:6800,v2:[::1]:6800,v2:[::ffff:127.0.0.1]:6800,"
      "v2:[fe80::9%1]:6800]");
  for (const int host : {1, 2}) {
    lan_.enter(host);
    BareStack bare_stack;
    protocol::ClientIdent ident = ident_for({}, server.address(), host);
    ident.addresses = claims;
    const uint64_t cookie = RawPeer(bare_stack, server.address()).join(ident).identity.cookie;
    const ConnectionRef accepted = server.await(Event::accept, 2 * host - 1).connection;
    const std::string name = known_as(accepted);
    EXPECT_TRUE(name.starts_with("192.0.2." + std::to_string(host) + ":0/")) << name;

    RawPeer over_ipv6(bare_stack, server->addresses().at(1));
    over_ipv6.send(protocol::Reconnect{claims, ident.identity.cookie, cookie, 2, 1, 0});
    ASSERT_EQ(over_ipv6.receive().value().tag, protocol::Tag::reconnect_ok);
    EXPECT_EQ(server.await(Event::accept, size_t{2} * host).connection, accepted);
    EXPECT_EQ(known_as(accepted), name);
  }
  EXPECT_EQ(server->connections().size(), 2U);
}

TEST_F(Hosts, NeitherAClaimNorARefusedPeerSetsAnAddress) {
  Node& server = daemon(1, "0.0.0.0:6800");
  const AddressList unknown = server->addresses();
  lan_.enter(2);
  BareStack bare_stack;
  const Address real = list_of("192.0.2.1:6800").front();
  const Address claimed = list_of("203.0.113.9:6800").front();
  RawPeer(bare_stack, real).join(ident_for(client_address(1), claimed, 1));
  EXPECT_EQ(server->addresses(), unknown);

  server.set_hooks({.authorize = [](const auto&) { return Error(Errc::permission_denied, "no"); }});
  EXPECT_TRUE(RawPeer(bare_stack, real).ask(ident_for(client_address(2), real, 2)));
  EXPECT_EQ(server->addresses(), unknown);

  server.set_hooks({});
  reach(client(2), "192.0.2.1:6800");
  EXPECT_EQ(server.address(), real);
}

TEST_F(Hosts, ASessionResumesOverTheOtherFamily) {
  Node& server = daemon(1, "[v2:192.0.2.1:6800,v2:[2001:db8::1]:6800]", Policy::stateful_server());
  reach(client(3), "[2001:db8::1]:6800");
  Node& user = client(2);
  const ConnectionRef connection = reach(user, "192.0.2.1:6800");
  Lan::ip("address del 192.0.2.2/24 dev eth0\n");
  user.cable().cut();
  user.await(Event::connect, 2);
  EXPECT_EQ(user.round_trip(connection)->info().peer_socket.host(), "2001:db8::1");
  EXPECT_EQ(user.count(Event::remote_reset) + server.count(Event::remote_reset), 0U);
  EXPECT_EQ(server->connections().size(), 2U);
}

TEST_F(Hosts, ALinkLocalAddressIsReadWithTheReadersInterface) {
  Node& one = daemon(1, "[fe80::1%eth0]:6800");
  Node& two = daemon(2, "[fe80::2%eth0]:6800");
  const ConnectionRef dialled = reach(two, "[fe80::1%eth0]:6800");
  const ConnectionRef accepted = one.await(Event::accept).connection;
  EXPECT_EQ(known_as(dialled), "v2:[fe80::1%21]:6800/0");
  EXPECT_EQ(known_as(accepted), "v2:[fe80::2%11]:6800/0");

  two.stop();
  await([&] { return !accepted->is_connected(); });
  Node& restarted = daemon(2, "[fe80::2%eth0]:6800");
  send(accepted, numbered(1));
  restarted.await(Event::accept);
}

TEST_F(Hosts, WildcardPeersThatDialEachOtherAtOnceShareOneSession) {
  for (int round = 0; round < 5; ++round) {
    const std::string port = ":" + std::to_string(6800 + round);
    // In their own lists, the two would begin with the same address.
    const std::string bind = fmt::format("[v2:[::]{0},v2:0.0.0.0{0}]", port);
    Node& one = daemon(1, bind);
    Node& two = daemon(2, bind);
    send_range(one->connect_to(EntityType::osd, list_of("192.0.2.2" + port)), 0, 3);
    send_range(two->connect_to(EntityType::osd, list_of("192.0.2.1" + port)), 0, 3);
    for (Node* node : {&one, &two}) {
      node->receive_range(0, 3);
      EXPECT_EQ((*node)->connections().size(), 1U);
      EXPECT_EQ(node->count(Event::remote_reset), 0U);
    }
  }
}

TEST_F(Hosts, WildcardPeersOnOneHostFindEachOtherByTheirAddresses) {
  Node& one = daemon(1, "0.0.0.0");
  Node& two = daemon(1, kDualStack);
  one.round_trip(one.connect_to(two));
  EXPECT_EQ(two.round_trip(two.connect_to(one)), two.await(Event::accept).connection);
  EXPECT_EQ(one.connect_to(one), one->loopback());
  EXPECT_EQ(two->connect_to(EntityType::osd, list_of("127.0.0.1:6800")), two->loopback());
}

TEST_F(Hosts, AWildcardThatDialsItsOwnHostGetsItsOwnMessages) {
  lan_.enter(1);
  Lan::ip("address add 192.0.2.101/24 dev eth0\n");  // Dials of it leave from 192.0.2.1.
  int port = 6800;
  for (const char* host : {"192.0.2.1:", "192.0.2.101:"}) {
    Node& node = daemon(1, "0.0.0.0:" + std::to_string(++port));
    const AddressList own = list_of(host + std::to_string(port));
    const ConnectionRef connection = node->connect_to(EntityType::osd, own);
    send_range(connection, 0, 3);
    node.receive_range(0, 3);
    EXPECT_EQ(node.round_trip(connection)->info().stack, "loopback");
    EXPECT_EQ(node->connect_to(EntityType::osd, own), connection);
    EXPECT_EQ(node->connections(), std::vector{connection});
    EXPECT_EQ(node.counters().faults, 0U);
  }
}

TEST_F(Hosts, ADaemonBoundToLoopbackDialsOtherHostsFromAnotherAddress) {
  daemon(2, "192.0.2.2:6800");
  lan_.enter(1);
  Node bound(osd({.options = "ms_bind_before_connect=true"}, 7));
  EXPECT_EQ(reach(bound, "192.0.2.2:6800")->info().local_socket.host(), "192.0.2.1");
}

}  // namespace
}  // namespace msgr::test
