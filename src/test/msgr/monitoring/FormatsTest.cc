// Stats as JSON and as Prometheus text.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "msg/Monitoring.h"
#include "test/msgr/monitoring/Scenes.h"

namespace msgr::test {
namespace {

using Json = nlohmann::json;

const Messenger* messenger_of(const Node& node) { return node.operator->(); }

Json json_of(const Node& node, const MonitoringOptions& options = {}) {
  return Json::parse(stats_as_json({messenger_of(node)}, options)).at("messengers").at(0);
}

/// Three messages of 100 bytes, each timed.
void exchange_three(Pair& pair) {
  slow_down(pair.server, std::chrono::milliseconds(3));
  send_range(pair.dialled, 0, 3, 100);
  const auto has_all = [](const Latencies& timed) {
    return timed.handler.count() == 3 && timed.handler.sum >= std::chrono::milliseconds(9);
  };
  await([&] {
    return has_all(pair.server->stats().latencies) && has_all(pair.accepted->stats().latencies);
  });
}

TEST(Formats, JsonHasTheFiguresOfTheStructs) {
  Pair pair;
  exchange_three(pair);
  const ConnectionStats stats = pair.accepted->stats();
  Json messenger = json_of(pair.server);
  EXPECT_EQ(messenger["name"], "osd.0");
  EXPECT_EQ(messenger["network"], "public");
  EXPECT_EQ(messenger["stack_type"], stack_under_test());
  EXPECT_EQ(messenger["open_connections"], 1);
  Json& connection = messenger["connections"][0];
  EXPECT_EQ(connection["id"], std::to_string(stats.id));
  EXPECT_EQ(connection["state"], "ready");
  EXPECT_EQ(connection["stack"], stack_name());
  EXPECT_EQ(connection["send_stalled"], false);
  for (Json* scope : {&messenger, &messenger["workers"][stats.worker], &connection}) {
    EXPECT_EQ((*scope)["counters"]["messages_received"], 3);
    EXPECT_EQ((*scope)["counters"]["bytes_received"], 300);
    EXPECT_EQ((*scope)["counters"]["bytes_sent"], 0);
    Json& handler = (*scope)["latencies"]["handler"];
    EXPECT_EQ(handler["count"], 3);
    EXPECT_GE(handler["sum_seconds"], 0.009);
    EXPECT_GT(handler["p50_seconds"], 0.002);
    std::vector<uint64_t> buckets = handler["buckets"];
    buckets.resize(Histogram::kBuckets);
    EXPECT_TRUE(std::ranges::equal(buckets, stats.latencies.handler.counts));
  }
}

TEST(Formats, PrometheusTextHasThemTooAndPassesPromtool) {
  Pair pair;
  exchange_three(pair);
  const std::string page = stats_as_prometheus({messenger_of(pair.server)});
  EXPECT_TRUE(promtool_accepts(page));
  EXPECT_FALSE(promtool_accepts(page + "msgr_wrong{label=\"\\x\"} 1\n"));
  const std::string worker = "worker=\"" + std::to_string(pair.accepted->stats().worker) + "\"";
  for (const auto& [scope, labels] :
       {std::pair<std::string, std::string>("messenger", R"(messenger="0")"),
        {"worker", worker},
        {"connection", R"(peer="client.?")"}}) {
    const std::string name = "msgr_" + scope;
    EXPECT_EQ(metric(page, name + "_bytes_received_total", labels), 300);
    EXPECT_EQ(metric(page, name + "_handler_seconds_count", labels), 3);
    EXPECT_GE(metric(page, name + "_handler_seconds_sum", labels), 0.009);
    EXPECT_EQ(metric(page, name + "_handler_seconds_bucket", labels + R"(,le="0.001024")"), 0);
    EXPECT_EQ(metric(page, name + "_handler_seconds_bucket", labels + R"(,le="16.777216")"), 3);
    EXPECT_EQ(metric(page, name + "_handler_seconds_bucket", labels + R"(,le="+Inf")"), 3);
  }
  EXPECT_EQ(metric(page, "msgr_connection_info", "stack=\"" + stack_name() + "\""), 1);
}

TEST(Formats, MessengersOfOneNameShareAPageAndNoSeries) {
  const Node front(osd());
  const Node back(osd({.messenger = {.network = Network::cluster_network}}));
  const Node heartbeat({.start = Start::manually, .messenger = {.name = front->name()}});
  const std::vector<const Messenger*> all = {messenger_of(front), messenger_of(back),
                                             messenger_of(heartbeat)};
  const std::string page = stats_as_prometheus(all);
  EXPECT_TRUE(promtool_accepts(page));
  EXPECT_EQ(metric(page, "msgr_messenger_info", R"(network="cluster",messenger="1")"), 1);
  std::set<std::string> series;
  std::istringstream lines(page);
  for (std::string line; std::getline(lines, line);) {
    EXPECT_TRUE(series.insert(line.substr(0, line.rfind(' '))).second) << line;
  }
  EXPECT_EQ(Json::parse(stats_as_json(all))["messengers"][2]["messenger"], 2);
  EXPECT_EQ(stats_as_json({}), "{\"messengers\":[]}\n");
}

TEST(Formats, APeersTextStaysText) {
  Pair pair(proving(kAwkwardText, osd()), proving(std::string(100'000, '"')));
  EXPECT_EQ(json_of(pair.server)["connections"][0]["authenticated_name"], kAwkwardTextShown);
  EXPECT_EQ(json_of(pair.client)["connections"][0]["authenticated_name"],
            std::string(512, '"') + "...");
  const std::string page =
      stats_as_prometheus({messenger_of(pair.server), messenger_of(pair.client)});
  EXPECT_TRUE(promtool_accepts(page));
  EXPECT_TRUE(contains(page, R"(authenticated_name="a\"b\\c\\x0ad\\x1b[2J\\xff{}é",)"));
}

TEST(Formats, OfManyConnectionsThoseInTroubleAreListedFirst) {
  Node server(osd());
  Node client;
  std::vector<ConnectionRef> dialled(12);
  for (ConnectionRef& connection : dialled) {
    connection = client.round_trip(client.connect_to(server, {.anonymous = true}));
  }
  client.round_trip(dialled[4]);
  dialled[7]->pause_delivery();
  await([&] {
    return dialled[7]->stats().waiting_for == "paused" && client->stats().send_queue_bytes == 0;
  });
  Json messenger = json_of(client, {.max_connections = 2});
  ASSERT_EQ(messenger["connections"].size(), 2U);
  EXPECT_EQ(messenger["connections"][0]["id"], std::to_string(dialled[7]->stats().id));
  EXPECT_EQ(messenger["connections"][1]["id"], std::to_string(dialled[4]->stats().id));
  EXPECT_EQ(messenger["omitted_connections"], 10);

  const std::string page = stats_as_prometheus({messenger_of(client)}, {.max_connections = 0});
  EXPECT_FALSE(contains(page, "\nmsgr_connection_"));
  EXPECT_EQ(metric(page, "msgr_messenger_omitted_connections"), 12);
  EXPECT_EQ(metric(page, "msgr_messenger_messages_received_total"), 13);
}

}  // namespace
}  // namespace msgr::test
