#include "msg/stats/Snapshot.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "msg/config/Values.h"
#include "msg/stats/Fields.h"

namespace msgr {
namespace monitoring {
namespace {

/// The greater, the likelier that someone is looking for this connection. The id settles ties, so
/// that the list keeps still.
using Interest = std::tuple<bool, uint64_t, uint64_t, uint64_t>;

Interest interest_of(const Connection& connection) {
  const ConnectionStats stats = connection.stats();
  const Counters& counters = stats.counters;
  return {stats.send_stalled || !stats.waiting_for.empty() ||
              connection.state() == ConnectionState::connecting,
          stats.send_queue_bytes + stats.dispatch_queue_bytes,
          counters.bytes_sent + counters.bytes_received + counters.messages_sent +
              counters.messages_received,
          ~stats.id};
}

std::vector<Snapshot> take_snapshots(const std::vector<const Messenger*>& messengers,
                                     const MonitoringOptions& options) {
  std::vector<Snapshot> snapshots;
  snapshots.reserve(messengers.size());
  for (const Messenger* messenger : messengers) {
    snapshots.push_back(take_snapshot(*messenger, snapshots.size(), options));
  }
  return snapshots;
}

}  // namespace

Error drop_invalid_metrics(std::vector<StackMetric>& metrics) {
  std::set<std::string> taken;
  for (const Field<StackStats>& field : kStackFields) {
    taken.emplace(field.name);
  }
  Error error;
  std::erase_if(metrics, [&](const StackMetric& metric) {
    const std::string_view problem =
        !is_snake_case(metric.name)         ? kSnakeCaseRule
        : metric.name.ends_with("_total")   ? "leave out _total, which is added for a counter"
        : trimmed(metric.help).empty()      ? "it needs a help text"
        : !taken.insert(metric.name).second ? "another metric has that name"
                                            : std::string_view();
    if (!problem.empty()) {
      error = {Errc::invalid_argument, fmt::format("the stack's metric '{}' is not valid: {}",
                                                   printable(metric.name), problem)};
    }
    return !problem.empty();
  });
  return error;
}

Snapshot take_snapshot(const Messenger& messenger, size_t number,
                       const MonitoringOptions& options) {
  Snapshot snapshot{number, messenger.name(), messenger.addresses(), messenger.stats()};
  std::ignore = drop_invalid_metrics(snapshot.stats.stack.metrics);

  std::vector<std::pair<Interest, ConnectionRef>> ranked;
  for (ConnectionRef& connection : messenger.connections()) {
    const Interest interest = options.max_connections > 0 ? interest_of(*connection) : Interest();
    ranked.emplace_back(interest, std::move(connection));
  }
  std::ranges::sort(ranked, std::greater(), &decltype(ranked)::value_type::first);
  const size_t listed = std::min(ranked.size(), options.max_connections);
  snapshot.omitted_connections = ranked.size() - listed;
  snapshot.connections.reserve(listed);
  for (const auto& [interest, connection] : std::span(ranked).first(listed)) {
    snapshot.connections.push_back(
        {connection->state(), connection->info(), connection->stats(), connection->last_error()});
  }
  return snapshot;
}

std::string in_quotes(std::string_view text, size_t max_bytes) {
  std::string out = "\"";
  for (const char letter : printable(text.substr(0, max_bytes))) {
    if (letter == '"' || letter == '\\') {
      out += '\\';
    }
    out += letter;
  }
  return out += text.size() > max_bytes ? "...\"" : "\"";
}

}  // namespace monitoring

std::string stats_as_json(const std::vector<const Messenger*>& messengers,
                          const MonitoringOptions& options) {
  return monitoring::json_text(monitoring::take_snapshots(messengers, options));
}

std::string stats_as_prometheus(const std::vector<const Messenger*>& messengers,
                                const MonitoringOptions& options) {
  return monitoring::prometheus_text(monitoring::take_snapshots(messengers, options));
}

}  // namespace msgr
