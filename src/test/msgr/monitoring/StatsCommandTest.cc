// `msgr stats`, against `msgr serve` and against daemons that are slow for a known reason.

#include <csignal>
#include <filesystem>
#include <iterator>
#include <sstream>

#include "test/msgr/monitoring/Scenes.h"

namespace msgr::test {
namespace {

class StatsCommand : public testing::Test {
 protected:
  Finished stats(const Words& arguments = {}) const {
    return run(bare_command(Words{"stats", path} + arguments));
  }

  /// The first table that has `words` in it.
  std::string table_with(std::string_view words) const {
    Finished finished;
    EXPECT_TRUE(eventually([&] {
      finished = stats();
      return finished.status != 0 || contains(finished.out, words);
    }));
    EXPECT_TRUE(contains(finished.out, words)) << finished.err;
    std::istringstream lines(finished.out);
    for (std::string line; std::getline(lines, line);) {
      EXPECT_LE(line.size(), 120U) << line;
      EXPECT_EQ(line, printable(line));
    }
    return finished.out;
  }

  /// The cells of the last row that starts with `first`.
  static Words row_of(const std::string& table, const std::string& first) {
    const std::string rest = table.substr(table.rfind("\n" + first) + 1);
    std::istringstream cells(rest.substr(0, rest.find('\n')));
    return {std::istream_iterator<std::string>(cells), {}};
  }

  /// Plays the daemon for one request.
  static void answer_with(const UnixEnd& impostor, const std::string& answer) {
    SocketHandle call(accept4(impostor.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
    char request[64];
    ASSERT_GT(recv(call.get(), request, sizeof request, 0), 0);
    ASSERT_GE(::send(call.get(), answer.data(), answer.size(), MSG_NOSIGNAL), 0);
    call.hang_up();
  }

  const TempFolder folder;
  const std::string path = folder.path("admin");
};

TEST_F(StatsCommand, ShowsWhatBenchSentToServeInEveryForm) {
  Server server({"--admin-socket", path});
  ASSERT_EQ(run(client_command("bench", server.address, {"--count", "200", "--size", "1K"})).status,
            0);
  const Words total = row_of(table_with("osd.0 (public, " + stack_under_test()), "(all)");
  EXPECT_EQ(total.at(1), "400");
  EXPECT_EQ(total.at(2), "200K");
  EXPECT_EQ(json_number(stats({"--json"}).out, "bytes_received"), 204'800);
  EXPECT_EQ(metric(stats({"--prometheus"}).out, "msgr_messenger_bytes_received_total"), 204'800);
  server.process.signal(SIGTERM);
  EXPECT_EQ(server.process.wait().status, 0);
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(StatsCommand, WatchShowsRatesUntilASignalOrTheDaemonsEnd) {
  Pair pair(osd_at(path));
  pair.client.round_trip(pair.dialled);
  await([&] { return pair.accepted->stats().counters.messages_sent == 1; });
  Process watch(bare_command({"stats", path, "--watch"}));
  Process json(bare_command({"stats", path, "--watch", "--json"}));
  watch.await_line("client.?");
  EXPECT_TRUE(contains(watch.out(), "MSGS/s"));
  EXPECT_EQ(row_of(watch.out(), "client.?").at(3), "0");
  await([&] { return row_of(watch.out(), "client.?").back() == "idle"; });
  await([&] {
    pair.client.round_trip(pair.dialled);
    return row_of(watch.out(), "client.?").at(3) != "0";
  });
  watch.signal(SIGINT);
  const Finished finished = watch.wait();
  EXPECT_EQ(finished.status, 0);
  EXPECT_FALSE(contains(finished.out, "\033"));
  await([&] { return occurrences(json.out(), "\n") >= 2; });
  pair.server.stop();
  EXPECT_TRUE(failed_with(json.wait(), "cannot get stats from"));
}

TEST_F(StatsCommand, JoinsAllTheMessengersOfTheProcessAndNoOthers) {
  const Node front(osd_at(path));
  NodeOptions options = osd_at(path);
  options.messenger.network = Network::cluster_network;
  const Node back(options);
  const Server stranger({"--admin-socket", path + ".2"});
  EXPECT_EQ(occurrences(table_with("osd.0 (cluster, "), "WHY"), 2U);
  EXPECT_EQ(occurrences(stats({"--json"}).out, "\"network\""), 2U);
  const std::string page = stats({"--prometheus"}).out;
  EXPECT_TRUE(promtool_accepts(page));
  EXPECT_EQ(occurrences(page, "\nmsgr_messenger_info{"), 2U);
  EXPECT_EQ(metric(page, "msgr_messenger_info", R"(network="cluster",messenger="1")"), 1);
}

TEST_F(StatsCommand, ListsTheConnectionsInTroubleAndKeepsTheirTextHarmless) {
  Pair pair(proving("\033]0;\xff", osd_at(path)), proving("osd.0"));
  pair.client.connect_to(pair.server, {.anonymous = true});
  pair.server.await(Event::accept, 2).connection->pause_delivery();
  table_with("\n\\x1b]0;\\xff ");
  const std::string table = stats({"--connections", "1"}).out;
  EXPECT_TRUE(contains(table, "paused"));
  EXPECT_TRUE(contains(table, "and 1 more"));
  EXPECT_FALSE(contains(table, "idle"));
}

TEST_F(StatsCommand, EachMistakeIsNamed) {
  EXPECT_TRUE(failed_with(stats(), "no such socket; start the daemon with"));
  EXPECT_TRUE(failed_with(stats({"--connections", "all"}), "whole number from 0"));
  EXPECT_TRUE(failed_with(stats({"--prometheus", "--watch"}), "excludes"));
  EXPECT_TRUE(failed_with(run(bare_command({"stats", std::string(200, 'x')})), "107 bytes"));
  EXPECT_TRUE(failed_with(run(bare_command({"stats", folder.write("file", "")})), "not a socket"));
  EXPECT_TRUE(failed_with(
      run(command("serve", {"--bind", "127.0.0.1", "--admin-socket", folder.path("file")})),
      "is not a socket"));
  UnixEnd::bound_to(path);
  EXPECT_TRUE(failed_with(stats(), "the daemon has gone"));
  const Node node(osd_at(path));
  EXPECT_TRUE(failed_with(stats({"--prometheus", "--connections", "1001"}), "at most 1000"));
}

TEST_F(StatsCommand, AStrangeOrBrokenAnswerIsAnError) {
  const UnixEnd impostor = UnixEnd::bound_to(path);
  ASSERT_EQ(listen(impostor.descriptor(), 1), 0);
  const std::pair<Words, std::string> cases[] = {
      {{}, ""},
      {{}, R"({"messengers":[{"messenger":"x"}]})"},
      {{"--json"}, R"({"messengers":[{)"},
      {{"--json"}, R"({"messengers":)" + std::string(50'000, '[') + std::string(50'000, ']') + "}"},
      {{}, R"({"a":)" + std::string(50'000, '[') + std::string(50'000, ']') + R"(,"b":1})"},
      {{"--prometheus"}, "# HELP msgr_cut_short\n"},
  };
  for (const auto& [arguments, answer] : cases) {
    Process asker(bare_command(Words{"stats", path} + arguments));
    answer_with(impostor, answer);
    EXPECT_TRUE(failed_with(asker.wait(), "cut short, or it is not a msgr admin socket"));
  }
}

TEST_F(StatsCommand, AConnectionThatTheFirstLookLeftOutIsNotTakenForStuckOrIdle) {
  const std::string real = folder.path("real");
  Pair pair(osd_at(real, Policy::stateful_server()), {Policy::lossless_client()});
  pair.dialled->pause_delivery();
  send_range(pair.accepted, 0, 1);
  const UnixEnd impostor = UnixEnd::bound_to(path);
  ASSERT_EQ(listen(impostor.descriptor(), 1), 0);
  Process asker(bare_command({"stats", path}));
  answer_with(impostor, ask(real, "json 0\n"));
  answer_with(impostor, ask(real, "json 1\n"));
  const Finished finished = asker.wait();
  ASSERT_EQ(finished.status, 0) << finished;
  EXPECT_FALSE(contains(finished.out, "acknowledging"));
  EXPECT_FALSE(contains(finished.out, "idle"));
}

using WhyColumn = StatsCommand;

TEST_F(WhyColumn, AFullThrottle) {
  Policy policy = Policy::stateless_server();
  policy.connection_throttle_messages = 1;
  Pair pair(osd_at(path, policy));
  send_range(pair.dialled, 0, 2);
  table_with("throttled: connection_throttle_messages");
}

TEST_F(WhyColumn, APeerThatDoesNotRead) {
  Pair pair(osd_at(path));
  pair.dialled->pause_delivery();
  flood(pair.accepted);
  table_with(stack_name() == "rdma" ? "peer not reading: out of RDMA credit"
                                    : "peer not reading: the socket's window is full");
}

TEST_F(WhyColumn, APeerThatDoesNotAcknowledge) {
  Pair pair(osd_at(path, Policy::stateful_server()), {Policy::lossless_client()});
  pair.dialled->pause_delivery();
  send_range(pair.accepted, 0, 1);
  table_with("peer not acknowledging");
}

TEST_F(WhyColumn, AWaitToReconnectWithItsCause) {
  const Node node(osd_at(path, Policy::lossless_client()));
  const ReservedPort port(test_ip());
  node->connect_to(EntityType::osd, port.address());
  const std::string table = table_with("awaiting reconnect: ");
  EXPECT_TRUE(contains(table, "refused"));
  EXPECT_TRUE(contains(table, port.address().socket.to_string()));
}

TEST_F(WhyColumn, ASlowHandler) {
  Pair pair(osd_at(path));
  slow_down(pair.server, std::chrono::milliseconds(20));
  send_range(pair.dialled, 0, 10'000);
  table_with("slow handler: ");
}

TEST_F(WhyColumn, AStuckDispatchThreadAndThenAStuckWorker) {
  Pair pair(osd_at(path));
  const Gate dispatch;
  const Gate worker;
  pair.server.block_dispatch(dispatch);
  send_range(pair.dialled, 0, 1);
  table_with("the dispatch thread is stuck");
  pair.accepted->post(worker.barrier());
  worker.await_arrival();
  const std::string stuck = "worker " + std::to_string(pair.accepted->stats().worker) + " stuck";
  EXPECT_GE(occurrences(table_with(stuck), stuck), 2U);
}

TEST_F(WhyColumn, AFallBackToTcp) {
  const Node server(osd());
  const Node client(
      {.options = "ms_type=async+auto ms_async_rdma_device_name=absent0 ms_admin_socket=" + path});
  const ConnectionRef connection = client.connect_to(server);
  await_state(connection, ConnectionState::ready);
  table_with("fell back to TCP: " + connection->info().stack_reason.substr(0, 20));
}

}  // namespace
}  // namespace msgr::test
