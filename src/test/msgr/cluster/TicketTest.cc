// Messengers that meet with tickets.

#include <fmt/core.h>

#include "msg/auth/Keyring.h"
#include "test/msgr/cluster/FakeMonitor.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

TEST(TicketsOnAStack, ADaemonSeesTheNameTheGlobalIdAndTheCaps) {
  for (const auto& [key_type, mode] :
       {std::pair(kKeyTypeAes, "crc"), {kKeyTypeAes256k, "secure"}}) {
    Authority authority(key_type);
    const FakeMonitor monitor(authority);
    const std::string mon_host = monitor.address().to_string();
    const Recorder<ConnectionInfo> seen;
    Node daemon(member(authority, "osd.1", mon_host,
                       "auth_service_required=cephx ms_service_mode=crc,secure"));
    daemon.set_hooks({.authorize = [&](const ConnectionInfo& peer) {
      seen(peer);
      return Error();
    }});
    Node client(member(authority, "client.a", mon_host, std::string("ms_client_mode=") + mode));

    const ConnectionInfo dialled = client.round_trip(client.connect_to(daemon))->info();
    EXPECT_EQ(dialled.authenticated_name, "osd.");
    EXPECT_EQ(dialled.auth_method, "cephx");
    EXPECT_EQ(dialled.secure, mode == std::string("secure"));
    if (stack_under_test() != "async+auto") {
      EXPECT_EQ("async+" + dialled.stack, stack_under_test());
    }
    const ConnectionInfo peer = seen.first();
    EXPECT_EQ(peer.authenticated_name, "client.a");
    EXPECT_EQ(peer.peer_caps, "allow client.a on osd");
    EXPECT_EQ(peer.peer_global_id, logged_in(client).global_id);
    EXPECT_EQ(peer.peer_name.number, static_cast<int64_t>(peer.peer_global_id));
  }
}

TEST(TicketsOnAStack, TwoDaemonsKeepOneSessionWhicheverOfThemDials) {
  Authority authority;
  const FakeMonitor monitor(authority);
  const auto daemon = [&](const std::string& name) {
    NodeOptions options =
        member(authority, name, monitor.address().to_string(), "", Policy::lossless_peer());
    options.cable = true;
    return options;
  };
  Node one(daemon("osd.1"));
  Node two(daemon("osd.2"));
  const ConnectionRef to_two = one.round_trip(one.connect_to(two));
  const ConnectionRef to_one = two.connect_to(one);
  EXPECT_EQ(to_one->info().authenticated_name, "osd.1");
  EXPECT_EQ(to_one->info().peer_name.number, 1);

  for (uint64_t turn = 0; turn < 3; ++turn) {
    await([&] { return to_one->stats().send_queue_bytes + to_two->stats().send_queue_bytes == 0; });
    one.cable().cut();
    await_state(to_one, ConnectionState::standby);
    await_state(to_two, ConnectionState::standby);
    send(turn % 2 == 0 ? to_one : to_two, numbered(turn, 100));
    (turn % 2 == 0 ? one : two).receive_range(turn, turn + 1, 100);
  }
  EXPECT_EQ(to_two->info().authenticated_name, "osd.2");
  for (const Node* node : {&one, &two}) {
    EXPECT_EQ(node->count(Event::reset) + node->count(Event::remote_reset), 0U);
  }
}

class Tickets : public testing::Test {
 protected:
  NodeOptions as(const std::string& name, const std::string& options = {},
                 const std::optional<Policy>& policy = {}) const {
    return member(authority_, name, monitor_.address().to_string(), options, policy);
  }
  static Error first_failure(const ConnectionRef& connection) {
    await([&] { return static_cast<bool>(connection->last_error()); });
    return connection->last_error();
  }

  Authority authority_;
  FakeMonitor monitor_{authority_};
};

TEST_F(Tickets, TheWayFromPskToCephxLeavesNoWarning) {
  const Node daemon(as("mds.x"));
  Node client(as("client.b"));
  client.round_trip(client.connect_to(daemon));
  const ConnectionInfo peer = daemon.await(Event::accept).connection->info();
  EXPECT_EQ(peer.authenticated_name, "client.b");
  EXPECT_EQ(peer.peer_caps, "");
  EXPECT_FALSE(daemon.logged("warning")) << daemon.log();
}

TEST_F(Tickets, APskPeerThatIsRefusedAndLeavesIsStillLogged) {
  const Node daemon(as("osd.1"));
  const Node client(as("client.a", "auth_client_required=psk"));
  client.connect_to(daemon);
  EXPECT_EQ(client.await(Event::reset).reason.code(), Errc::permission_denied);
  await([&] { return daemon.logged("failed to authenticate"); });
}

TEST_F(Tickets, PeersThatCanMeetWithoutAMonitorNeverWaitForOne) {
  const ReservedPort frozen;
  frozen.listen_in_silence();
  for (const auto& [methods, expected] :
       {std::pair("", "psk"), {"cephx,psk", "psk"}, {"cephx,none", "none"}}) {
    const std::string options = fmt::format(
        "keyring={0} mon_host={1} auth_service_required={2} auth_client_required={2} "
        "ms_connection_ready_timeout=1000",
        authority_.keyring_of("client.a"), frozen.address().to_string(), methods);
    const Node daemon(as("osd.1", options));
    Node client(as("client.a", options));
    EXPECT_EQ(client.round_trip(client.connect_to(daemon))->info().auth_method, expected);
  }
}

TEST_F(Tickets, AKeyringAloneStillAdmitsOnlyItsOwnNames) {
  NodeOptions options = as("osd.1");
  options.options =
      "keyring=" + authority_.keyring_of("osd.1") + " mon_host=" + monitor_.address().to_string();
  const Node daemon(options);
  const Node client(as("client.a", "auth_client_required=cephx"));
  client.connect_to(daemon);
  EXPECT_EQ(client.await(Event::reset).reason.code(), Errc::permission_denied);
  await([&] { return daemon.logged("name cephx in the auth_*_required options"); });
  EXPECT_EQ((*daemon->monitor_client())->status().global_id, 0U);
}

TEST_F(Tickets, AClientThatNeedsNoTicketLeavesTheMonitorsAlone) {
  const Node daemon(as("osd.1", "mon_host= keyring=" + authority_.keyring_of("client.a")));
  Node client(as("client.a"));
  client.round_trip(client.connect_to(daemon));
  EXPECT_EQ(monitor_.node().cable().sockets(), 0U);
}

TEST_F(Tickets, ARefusedKeyNeverEndsInNone) {
  const std::string no_monitor = "mon_host=" + unused_address().to_string();
  const Node daemon(as("osd.1", "auth_service_required=psk,cephx,none"));
  const Node refused(as("client.a", no_monitor + " auth_client_required=psk,cephx,none"));
  const Error reason = first_failure(refused.connect_to(daemon));
  EXPECT_EQ(reason.code(), Errc::no_ticket);
  EXPECT_TRUE(mentions(reason, "cannot reach a monitor"));
  EXPECT_TRUE(mentions(reason, "refused client.a under method psk"));
  EXPECT_EQ(refused.count(Event::connect), 0U);
}

TEST_F(Tickets, ADialWaitsForAMonitorThatComesLate) {
  const Address later = unused_address();
  Node daemon(as("osd.1"));
  const Node client(as("client.a", "mon_host=" + later.to_string()));
  const ConnectionRef connection = client.connect_to(daemon);
  send(connection, numbered(0));
  EXPECT_TRUE(mentions(first_failure(connection), later.to_string()));
  const FakeMonitor second(authority_, later);
  daemon.receive_range(0, 1);
}

TEST_F(Tickets, AWrongKeyEndsTheDialAndSaysSo) {
  const Keyrings files;
  const Node daemon(as("osd.1"));
  const Node client(
      as("client.a", "auth_client_required=cephx keyring=" + files.generate("k", {"client.a"})));
  client.connect_to(daemon);
  const Error reason = client.await(Event::reset).reason;
  EXPECT_EQ(reason.code(), Errc::permission_denied);
  EXPECT_TRUE(mentions(reason, "cannot log in to the monitor"));
  EXPECT_TRUE(mentions(reason, "the key is wrong"));
}

TEST_F(Tickets, WithoutMonHostTheErrorAsksForItAndNotForAKey) {
  const Node daemon(as("osd.1", "auth_service_required=cephx"));
  for (const std::string methods : {"psk,cephx", "cephx"}) {
    const Node client(as("client.a", "mon_host= auth_client_required=" + methods));
    client.connect_to(daemon);
    EXPECT_TRUE(mentions(client.await(Event::reset).reason, "set mon_host"));
    EXPECT_TRUE(mentions(client->monitor_client().error(), "set mon_host"));
  }
}

TEST_F(Tickets, ADaemonOfAnotherClusterIsNamedAndCannotMakeUsFloodOurMonitor) {
  Authority foreign;
  const FakeMonitor foreign_monitor(foreign);
  const Node daemon(member(foreign, "osd.1", foreign_monitor.address().to_string()));
  const Node client(as("client.a"));
  const TimePoint began = std::chrono::steady_clock::now();
  std::vector<ConnectionRef> connections(8);
  std::ranges::generate(connections,
                        [&] { return client.connect_to(daemon, {.anonymous = true}); });
  for (const ConnectionRef& connection : connections) {
    EXPECT_TRUE(mentions(first_failure(connection), "check that it is in the cluster of mon_host"));
    EXPECT_NE(connection->state(), ConnectionState::closed);
  }
  const size_t most = std::max(authority_.logins(), foreign.logins());
  EXPECT_LE(most, static_cast<size_t>((std::chrono::steady_clock::now() - began) / 1s + 2));
}

TEST_F(Tickets, BothEndsCatchUpWhenTheMonitorsReplaceTheirKeys) {
  const Node daemon(as("osd.1"));
  Node early(as("client.a"));
  early.round_trip(early.connect_to(daemon))->mark_down();
  for (const bool keep_ids : {false, true}) {
    authority_.replace_rotating_keys(keep_ids);
    Node late(as("client.b"));
    late.round_trip(late.connect_to(daemon));
  }
  early.round_trip(early.connect_to(daemon));
}

TEST_F(Tickets, OpenConnectionsAndNewOnesOutliveTheMonitors) {
  const Node daemon(as("osd.1"));
  Node client(as("client.a"));
  const ConnectionRef open = client.round_trip(client.connect_to(daemon));
  monitor_.node().stop();
  await([&] { return (*client->monitor_client())->status().monitor_addresses.empty(); });
  client.round_trip(open);
  client.round_trip(client.connect_to(daemon, {.anonymous = true}));
}

TEST_F(Tickets, AConfigWithOnlyMonHostFindsItsKeyAndStillTalksToOpenDaemons) {
  const std::string minimal = "keyring= auth_keyring_search=" + authority_.keyring_of("client.a");
  const Node keyed(as("osd.1"));
  const Node open(osd());
  Node client(as("client.a", minimal));
  EXPECT_EQ(client.round_trip(client.connect_to(keyed))->info().auth_method, "cephx");
  EXPECT_EQ(client.round_trip(client.connect_to(open))->info().auth_method, "none");

  Node stranger(as("client.b", minimal));
  stranger.round_trip(stranger.connect_to(open));
  EXPECT_TRUE(mentions(stranger->monitor_client().error(), "keyring with the key of client.b"));
}

TEST_F(Tickets, ASessionThatPskMadeIsNotResumedWithWhoeverReadsOurTicket) {
  const Keyrings files;
  const std::string both = files.write(
      "k", read_file(authority_.keyring_of("osd.1")) + read_file(authority_.keyring_of("mds.x")));
  NodeOptions owner = as("osd.1", "keyring=" + both, Policy::lossless_peer());
  NodeOptions impostor = as("osd.2", "", Policy::lossless_peer());
  owner.address = impostor.address = unused_address();
  Node dialler(as("mds.x", "keyring=" + both, Policy::lossless_peer()));
  const ConnectionRef connection = dialler.round_trip(dialler.connect_to(Node(owner)));
  const Node other(impostor);
  send(connection, numbered(1));
  await([&] {
    return static_cast<bool>(mentions(connection->last_error(), "belongs to another name"));
  });
  EXPECT_EQ(other.unread(), 0U);
}

TEST_F(Tickets, TwoOsdsKeepASessionThatOneMakesByPskAndTheOtherByTicket) {
  const Keyrings files;
  const std::string both = files.write(
      "k", read_file(authority_.keyring_of("osd.1")) + read_file(authority_.keyring_of("osd.2")));
  NodeOptions options = as("osd.1", "keyring=" + both, Policy::lossless_peer());
  options.cable = true;
  Node one(options);
  Node two(as("osd.2", "", Policy::lossless_peer()));
  const ConnectionRef to_one = two.round_trip(two.connect_to(one));
  const ConnectionRef to_two = one.connect_to(two);
  EXPECT_EQ(to_two->info().auth_method, "psk");
  await([&] { return to_one->stats().send_queue_bytes + to_two->stats().send_queue_bytes == 0; });
  one.cable().cut();
  await_state(to_two, ConnectionState::standby);
  EXPECT_EQ(one.round_trip(to_two)->info().auth_method, "cephx");
}

TEST_F(Tickets, AnotherNameCannotTakeOverASession) {
  const Node daemon(as("mds.x", "", Policy::lossless_peer()));
  NodeOptions options = as("osd.1", "", Policy::lossless_peer());
  options.address = unused_address();
  {
    Node owner(options);
    owner.round_trip(owner.connect_to(daemon));
  }
  NodeOptions other = as("osd.2", "", Policy::lossless_peer());
  other.address = options.address;
  const Node impostor(other);
  impostor.connect_to(daemon);
  EXPECT_TRUE(mentions(impostor.await(Event::reset).reason, "belongs to another name"));
}

}  // namespace
}  // namespace msgr::test
