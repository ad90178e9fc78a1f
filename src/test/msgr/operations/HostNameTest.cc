// These need with-own-network.sh, which gives them an /etc/hosts of their own.

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "test/msgr/rpc/RpcNode.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

void write_hosts(std::string_view lines) {
  ASSERT_NE(std::getenv("IN_OWN_NETWORK"), nullptr) << "run this through with-own-network.sh";
  std::ofstream("/etc/hosts") << lines << '\n';
}

NodeOptions daemon_at(std::string_view ip, Policy policy = Policy::stateful_server(),
                      int64_t number = 0) {
  return osd(
      {.policy = policy, .cable = true, .address = *Address::parse(std::string(ip) + ":6800")},
      number);
}

/// While it lasts, a lookup waits, as for a name server that does not answer.
class SilentNameService {
 public:
  SilentNameService() {
    if (std::getenv("IN_OWN_NETWORK") == nullptr || mkfifo(fifo_.c_str(), 0600) != 0 ||
        mount(fifo_.c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr) != 0) {
      throw std::runtime_error("cannot cover /etc/hosts");
    }
  }
  ~SilentNameService() {
    umount2("/etc/hosts", MNT_DETACH);
    ::close(open(fifo_.c_str(), O_RDWR | O_CLOEXEC));
    unlink(fifo_.c_str());
  }

 private:
  const std::filesystem::path fifo_ =
      std::filesystem::temp_directory_path() / ("hosts." + std::to_string(getpid()));
};

TEST(HostName, IsFoundHoweverItIsWritten) {
  write_hosts("127.0.0.11 node1");
  Node server(daemon_at("127.0.0.11"));
  Node client({.policy = Policy::lossless_client()});
  const ConnectionRef connection =
      client.round_trip(client->connect_to(EntityType::osd, "node1:6800"));
  EXPECT_EQ(connection->info().peer_host, "node1:6800");
  EXPECT_EQ(connection->info().peer_addresses, server->addresses());
  EXPECT_EQ(client->connect_to(EntityType::osd, " v2:Node1:6800/0\n"), connection);
  EXPECT_EQ(client->connect_to(EntityType::osd, "127.0.0.11:6800"), client.connect_to(server));
}

TEST(HostName, ThatIsMalformedClosesTheConnectionAndSaysHowToWriteIt) {
  Node client;
  for (const char* text :
       {"", "node1", "node1:0", "node1:70000", ":6800", "10.0.0.300:6800", "no de:1", "a:1:2"}) {
    const ConnectionRef connection = client->connect_to(EntityType::osd, text);
    EXPECT_EQ(connection->state(), ConnectionState::closed) << text;
    EXPECT_TRUE(mentions(connection->dial_again()->last_error(), "write HOST:PORT")) << text;
  }
}

TEST(HostName, EachAddressIsTriedWithoutAPauseOrAFault) {
  write_hosts("127.0.0.11 node1\n127.0.0.12 node1\n127.0.0.13 node1");
  for (const char* ip : {"127.0.0.11", "127.0.0.12", "127.0.0.13"}) {
    Node server(daemon_at(ip));
    Node client({.options = "ms_initial_backoff=1h ms_max_backoff=1h"});
    client.round_trip(client->connect_to(EntityType::osd, "node1:6800"));
    EXPECT_EQ(client.counters().faults, 0U);
    EXPECT_EQ(client.count(Event::refused), 0U);
  }
}

TEST(HostName, ARefusalIsNotHiddenByAnAddressWhereNothingListens) {
  write_hosts("127.0.0.11 node1\n127.0.0.12 node1");
  for (const char* ip : {"127.0.0.11", "127.0.0.12"}) {
    Node server(daemon_at(ip));
    server.set_hooks({.authorize = [](const ConnectionInfo& /*peer*/) {
      return Error(Errc::permission_denied, "not you");
    }});
    Node client;
    client->connect_to(EntityType::osd, "node1:6800");
    EXPECT_TRUE(mentions(client.await(Event::reset).reason, "not you"));
  }
}

TEST(HostName, ThatIsUnknownIsReportedAndAskedForAgain) {
  write_hosts("");
  Node server(daemon_at("127.0.0.11"));
  Node client;
  const ConnectionRef connection = client->connect_to(EntityType::osd, "node1:6800");
  const Error reason = client.await(Event::refused).reason;
  EXPECT_EQ(reason.code(), Errc::unknown_host);
  EXPECT_TRUE(mentions(reason, "node1"));
  write_hosts("127.0.0.11 node1");
  client.round_trip(connection);
}

TEST(HostName, ADaemonThatReturnsElsewhereHasRestartedAndItsOldAddressIsLeftAlone) {
  write_hosts("127.0.0.11 node1");
  std::optional<Node> server(daemon_at("127.0.0.11"));
  RpcNode client({.node = {.policy = Policy::lossless_peer(), .cable = true}});
  const ConnectionRef connection =
      client.node.round_trip(client.node->connect_to(EntityType::osd, "node1:6800"));

  write_hosts("");
  server.reset();
  const Node stranger(daemon_at("127.0.0.11", Policy::stateful_server(), 7));
  Answers answers;
  client.rpc.channel(connection).call<uint64_t>(FastEcho{5}, {}, {.timeout = kPatience}, answers);
  client.node.await(Event::refused);
  const RpcNode moved({daemon_at("127.0.0.12")});
  write_hosts("127.0.0.12 node1");
  EXPECT_EQ(answers.first()->body, 5U);
  client.node.await(Event::remote_reset);
  EXPECT_EQ(connection->info().peer_addresses, moved.node->addresses());
  EXPECT_EQ(stranger.count(Event::accept), 0U);
}

TEST(HostName, LosslessPeersThatDialEachOtherByAnyNamesResetNothing) {
  write_hosts("127.0.0.11 node1 alias1\n127.0.0.12 node2");
  Node one(daemon_at("127.0.0.11", Policy::lossless_peer(), 1));
  Node two(daemon_at("127.0.0.12", Policy::lossless_peer(), 2));
  const std::vector<std::pair<Node*, ConnectionRef>> ways = {
      {&two, two.connect_to(one)},
      {&two, two->connect_to(EntityType::osd, "node1:6800")},
      {&two, two->connect_to(EntityType::osd, "alias1:6800")},
      {&one, one->connect_to(EntityType::osd, "node2:6800")},
      {&one, one->connect_to(EntityType::osd, "node1:6800")}};
  for (int round = 0; round < 3; ++round) {
    for (const auto& [from, connection] : ways) {
      from->round_trip(connection);
    }
    one.cable().cut();
  }
  EXPECT_EQ(one.counters().peer_restarts + two.counters().peer_restarts, 0U);
  EXPECT_EQ(one.count(Event::reset) + two.count(Event::reset), 0U);
}

TEST(HostName, ASilentNameServiceHoldsUpNoWorkerNoReconnectAndNoShutdown) {
  write_hosts("127.0.0.11 node1");
  Node server(daemon_at("127.0.0.11"));
  std::optional<Node> client(
      NodeOptions{.policy = Policy::lossless_client(), .options = "ms_async_op_threads=1"});
  const ConnectionRef known =
      client->round_trip((*client)->connect_to(EntityType::osd, "node1:6800"));

  const SilentNameService silence;
  (*client)->connect_to(EntityType::osd, "node2:6800", {.deadline = std::chrono::milliseconds(50)});
  EXPECT_TRUE(
      mentions(client->await(Event::reset).reason, "the lookup of node2 has had no answer"));
  server.cable().cut();
  client->round_trip(known);
  EXPECT_EQ(client->counters().reconnects, 1U);
  client.reset();
}

TEST(HostName, NamesAConnectionWhoseBackoffAnOperatorEnds) {
  write_hosts("127.0.0.11 node1");
  const TempFolder folder;
  const std::string socket = folder.path("admin");
  Node client({.options = "ms_initial_backoff=1h ms_max_backoff=1h ms_admin_socket=" + socket});
  const ConnectionRef connection = client->connect_to(EntityType::osd, "node1:6800");
  client.await(Event::refused);
  const Node server(daemon_at("127.0.0.11"));
  EXPECT_EQ(
      json_field(run(bare_command({"admin", socket, "connections", "--json"})).out, "peer_host"),
      R"("node1:6800")");
  EXPECT_EQ(run(bare_command({"admin", socket, "dial-now", "node1:6800"})).status, 0);
  client.round_trip(connection);
}

TEST(HostName, TheCommandTriesEveryAddressToo) {
  write_hosts("127.0.0.11 node1\n127.0.0.12 node1");
  for (const char* ip : {"127.0.0.11:6800", "127.0.0.12:6800"}) {
    const Server server({"--bind", ip});
    EXPECT_EQ(run(client_command("ping", "node1:6800", {"--count", "1"})).status, 0) << ip;
  }
}

TEST(HostName, PingDialsMsgr2WhereMonHostGivesThePortOfMsgr1) {
  write_hosts("127.0.0.11 node1");
  const Server server({"--bind", "127.0.0.11:3300"});
  for (const std::string monitor : {"node1:6789", "127.0.0.11:6789", "v1:node1:6790"}) {
    const Finished ping = run(command("ping", {"--count", "1", "--mon_host=" + monitor}));
    EXPECT_EQ(ping.status, 0) << monitor << ping;
  }
}

}  // namespace
}  // namespace msgr::test
