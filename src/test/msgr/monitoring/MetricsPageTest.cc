// /metrics over HTTP.

#include <filesystem>

#include "test/msgr/monitoring/Scenes.h"

namespace msgr::test {
namespace {

class MetricsPage : public testing::Test {
 protected:
  NodeOptions serving(const std::string& address = "127.0.0.1:0") const {
    return osd_at(path, Policy::stateless_server(),
                  "ms_log_level=info ms_metrics_address=" + address);
  }

  static SocketAddress address_at(const std::string& admin_socket) {
    const std::string quoted = json_field(ask(admin_socket, "json\n"), "metrics_address");
    return *SocketAddress::parse(quoted.substr(1, quoted.size() - 2));
  }

  static std::string respond(const SocketAddress& server, const std::string& request) {
    const UnixEnd client = UnixEnd::dial(server);
    client.write(request);
    return client.read_to_end();
  }

  static std::string scrape(const SocketAddress& server, const std::string& query = {}) {
    const std::string response =
        respond(server, "GET /metrics" + query + " HTTP/1.1\r\nHost: a\r\n\r\n");
    std::string page = response.substr(response.find("\r\n\r\n") + 4);
    EXPECT_TRUE(response.starts_with("HTTP/1.1 200 OK\r\n")) << response;
    EXPECT_TRUE(contains(response, "Content-Length: " + std::to_string(page.size()) + "\r\n"));
    return page;
  }

  const TempFolder folder;
  const std::string path = folder.path("admin");
};

TEST_F(MetricsPage, IsServedOnlyIfAskedForAndListsConnectionsOnRequest) {
  Pair pair(serving(), {.options = "ms_admin_socket=" + folder.path("client")});
  const SocketAddress server = address_at(path);
  EXPECT_FALSE(contains(ask(folder.path("client"), "json\n"), "metrics_address"));
  EXPECT_TRUE(pair.server.logged("http://" + server.to_string() + "/metrics"));
  const std::string page = scrape(server);
  EXPECT_EQ(metric(page, "msgr_messenger_open_connections"), 1);
  EXPECT_FALSE(contains(page, "msgr_connection_info"));
  EXPECT_EQ(metric(scrape(server, "?a=b&connections=5"), "msgr_connection_info"), 1);
}

TEST_F(MetricsPage, MessengersOfOnePoolShareItUntilTheLastStops) {
  const Config config = node_config("ms_metrics_address=127.0.0.1:0 ms_admin_socket=" + path);
  const auto pool = *WorkerPool::create({.config = config});
  auto front = *Messenger::create({.config = config, .workers = pool});
  const auto back =
      *Messenger::create({.config = config, .network = Network::cluster_network, .workers = pool});
  must(front->start());
  must(back->start());
  const SocketAddress server = address_at(path);
  EXPECT_EQ(address_at(path + ".1"), server);
  const std::string page = scrape(server);
  EXPECT_TRUE(promtool_accepts(page));
  EXPECT_EQ(metric(page, "msgr_messenger_info", R"(network="public",messenger="0")"), 1);
  EXPECT_EQ(metric(page, "msgr_messenger_info", R"(network="cluster",messenger="1")"), 1);

  front.reset();
  EXPECT_EQ(occurrences(scrape(server), "msgr_messenger_info{"), 1U);
  back->shutdown();
  // The port is free at once, though the old messenger still exists.
  const Node next(serving(server.to_string()));
  EXPECT_EQ(metric(scrape(server), "msgr_messenger_info", R"(name="osd.0")"), 1);
}

TEST_F(MetricsPage, ABadOrBusyAddressFailsStartAndLeavesNothing) {
  const auto start = [&](const std::string& address) {
    NodeOptions options = serving(address);
    options.start = Start::manually;
    const Node node(options);
    Error error = node->start();
    EXPECT_FALSE(std::filesystem::exists(path));
    return error;
  };
  for (const char* bad :
       {"9283", ":9283", "localhost:9283", "127.0.0.1", "::0", "127.0.0.1:70000"}) {
    EXPECT_TRUE(mentions(start(bad), "must be an IP address and a port")) << bad;
  }
  const ReservedPort busy;
  busy.listen_in_silence();
  const Error error = start(busy.address().socket.to_string());
  EXPECT_EQ(error.code(), Errc::address_in_use);
  EXPECT_TRUE(mentions(error, "ms_metrics_address"));
}

TEST_F(MetricsPage, RefusesWhatIsNoScrape) {
  const Node node(serving());
  const SocketAddress server = address_at(path);
  for (const auto& [request, status] :
       {std::pair<std::string, std::string>("GET / HTTP/1.0\r\n\r\n", "404"),
        {"POST /metrics HTTP/1.1\r\nContent-Length: 5\r\n\r\n", "405"},
        {"GET /metrics?connections=1001 HTTP/1.1\r\n\r\n", "400"},
        {"\x16\x03\x01\r\n\r\n", "400"},
        {"GET /metrics HTTP/1.1\r\nA: " + std::string(9000, 'a'), "431"}}) {
    EXPECT_EQ(respond(server, request).substr(0, 12), "HTTP/1.1 " + status);
  }
  const std::string head = respond(server, "HEAD /metrics HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(head.starts_with("HTTP/1.1 200") && head.ends_with("\r\n\r\n")) << head;
}

TEST_F(MetricsPage, NeitherIdleClientsNorAStuckWorkerHoldUpAScrape) {
  Pair pair(serving());
  const SocketAddress server = address_at(path);
  const Gate gate;
  ASSERT_TRUE(pair.accepted->post(gate.barrier()));
  gate.await_arrival();
  std::vector<UnixEnd> crowd;
  crowd.reserve(40);
  for (int i = 0; i < 40; ++i) {
    crowd.push_back(UnixEnd::dial(server));
    crowd.back().write("GET /met");
  }
  scrape(server);
  EXPECT_GT(metric(scrape(server), "msgr_worker_unresponsive_seconds",
                   "worker=\"" + std::to_string(pair.accepted->stats().worker) + "\""),
            0);
  await([&] { return crowd.front().hung_up(); });
  crowd.back().write("rics HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(crowd.back().read_to_end().starts_with("HTTP/1.1 200"));
}

}  // namespace
}  // namespace msgr::test
