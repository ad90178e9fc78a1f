// Snapshots in Prometheus's text format, as metrics named msgr_SCOPE_FIELD.

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <iterator>
#include <map>

#include "msg/stats/Fields.h"
#include "msg/stats/Snapshot.h"

namespace msgr::monitoring {
namespace {

/// Whose figures they are. Each scope has metrics of its own, so no sum counts anything twice.
struct MetricScope {
  std::string_view name;
  std::string labels;
  /// Connections are many, so their histograms have only every other bound.
  size_t bucket_step = 1;

  MetricScope with(std::string_view label, std::string_view value) const {
    return {name, fmt::format("{},{}={}", labels, label, in_quotes(value)), bucket_step};
  }
};

class PrometheusWriter {
 public:
  std::string write(std::span<const Snapshot> snapshots) && {
    for (const Snapshot& snapshot : snapshots) {
      messenger(snapshot);
    }
    std::string page;
    for (const auto& [name, lines] : families_) {
      page += lines;
    }
    return page;
  }

 private:
  std::back_insert_iterator<std::string> family(const std::string& name, std::string_view type,
                                                std::string_view help) {
    std::string& lines = families_[name];
    if (lines.empty()) {
      lines = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
    }
    return std::back_inserter(lines);
  }

  template <typename Number>
  void sample(const MetricScope& scope, std::string_view field, std::string_view help,
              Number figure, bool only_grows = false) {
    const std::string name =
        fmt::format("msgr_{}_{}{}", scope.name, field, only_grows ? "_total" : "");
    fmt::format_to(family(name, only_grows ? "counter" : "gauge", help), "{}{{{}}} {}\n", name,
                   scope.labels, figure);
  }

  template <typename Owner, size_t kCount>
  void samples(const MetricScope& scope, const std::array<Field<Owner>, kCount>& fields,
               const Owner& owner) {
    for (const Field<Owner>& field : fields) {
      sample(scope, field.name, field.help, owner.*field.member, field.only_grows);
    }
  }

  void histogram(const MetricScope& scope, const Field<Latencies, Histogram>& field,
                 const Histogram& times) {
    const std::string name = fmt::format("msgr_{}_{}_seconds", scope.name, field.name);
    const auto out = family(name, "histogram", field.help);
    uint64_t so_far = 0;
    for (size_t bucket = 0; bucket + 1 < Histogram::kBuckets; ++bucket) {
      so_far += times.counts[bucket];
      if (bucket % scope.bucket_step == 0) {
        fmt::format_to(out, "{}_bucket{{{},le=\"{}\"}} {}\n", name, scope.labels,
                       in_seconds(Histogram::upper_bound(bucket)), so_far);
      }
    }
    fmt::format_to(out,
                   "{0}_bucket{{{1},le=\"+Inf\"}} {2}\n{0}_sum{{{1}}} {3}\n{0}_count{{{1}}} {2}\n",
                   name, scope.labels, times.count(), in_seconds(times.sum));
  }

  void traffic(const MetricScope& scope, const Counters& counters, const Latencies& latencies) {
    samples(scope, kCounterFields, counters);
    for (const auto& field : kLatencyFields) {
      histogram(scope, field, latencies.*field.member);
    }
  }

  void connection(const std::string& labels, const ConnectionSnapshot& snapshot) {
    const auto& [state, info, stats, last_error] = snapshot;
    const MetricScope scope = MetricScope{"connection", labels, 2}
                                  .with("connection", std::to_string(stats.id))
                                  .with("peer", info.peer_name.to_string());
    // An error's sentence would make a new series of every fault, so only its code is a label.
    sample(scope.with("peer_addresses", to_string(info.peer_addresses))
               .with("authenticated_name", info.authenticated_name)
               .with("worker", std::to_string(stats.worker))
               .with("state", to_string(state))
               .with("stack", info.stack)
               .with("stack_reason", info.stack_reason)
               .with("waiting_for", stats.waiting_for)
               .with("last_error", last_error ? to_string(last_error.code()) : ""),
           "info", "Always 1; the labels describe the connection.", 1);
    sample(scope, "send_stalled", "1 while the socket takes no more.", stats.send_stalled ? 1 : 0);
    samples(scope, kConnectionFields, stats);
    traffic(scope, stats.counters, stats.latencies);
  }

  void messenger(const Snapshot& snapshot) {
    const MessengerStats& stats = snapshot.stats;
    const MetricScope scope =
        MetricScope{"messenger", "name=" + in_quotes(snapshot.name.to_string())}
            .with("network", stats.network)
            .with("messenger", std::to_string(snapshot.number));
    sample(
        scope.with("addresses", to_string(snapshot.addresses)).with("stack_type", stats.stack_type),
        "info", "Always 1; the labels describe the messenger.", 1);
    samples(scope, kMessengerFields, stats);
    sample(scope, "omitted_connections", "Connections that have no series of their own.",
           snapshot.omitted_connections);
    traffic(scope, stats.counters, stats.latencies);
    samples({"stack", scope.labels}, kStackFields, stats.stack);
    for (const StackMetric& metric : stats.stack.metrics) {
      // A HELP line escapes backslashes as a label does, but not quotes.
      const std::string help = boost::replace_all_copy(printable(metric.help), "\\", "\\\\");
      sample({"stack", scope.labels}, metric.name, help, metric.value,
             metric.kind == StackMetric::Kind::counter);
    }
    for (size_t i = 0; i < stats.workers.size(); ++i) {
      const MetricScope worker =
          MetricScope{"worker", scope.labels}.with("worker", std::to_string(i));
      traffic(worker, stats.workers[i].counters, stats.workers[i].latencies);
      if (i < snapshot.unresponsive.size()) {
        sample(worker, "unresponsive_seconds",
               "How long the worker has left an earlier request's probe unanswered.",
               in_seconds(snapshot.unresponsive[i]));
      }
    }
    for (const ConnectionSnapshot& each : snapshot.connections) {
      connection(scope.labels, each);
    }
  }

  /// A metric's lines must stand together, whichever messenger they come from.
  std::map<std::string, std::string> families_;
};

}  // namespace

std::string prometheus_text(std::span<const Snapshot> snapshots) {
  return PrometheusWriter().write(snapshots);
}

}  // namespace msgr::monitoring
