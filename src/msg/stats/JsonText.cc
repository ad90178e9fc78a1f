// Snapshots as JSON. It is written straight out, since a tree of 10,000 connections would cost the
// daemon many times the text's size.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "msg/stats/Fields.h"
#include "msg/stats/Snapshot.h"

namespace msgr::monitoring {
namespace {

class JsonWriter {
 public:
  std::string write(std::span<const Snapshot> snapshots) && {
    open({}, '{');
    open("messengers", '[');
    for (const Snapshot& snapshot : snapshots) {
      messenger(snapshot);
    }
    out_ += "]}\n";
    return std::move(out_);
  }

 private:
  /// An array's elements have no `name`.
  void begin(std::string_view name) {
    if (!out_.empty() && out_.back() != '{' && out_.back() != '[') {
      out_ += ',';
    }
    if (!name.empty()) {
      out_.append("\"").append(name).append("\":");
    }
  }

  void open(std::string_view name, char bracket) {
    begin(name);
    out_ += bracket;
  }

  template <typename NumberOrBool>
  void value(std::string_view name, NumberOrBool figure) {
    begin(name);
    fmt::format_to(std::back_inserter(out_), "{}", figure);
  }

  void text(std::string_view name, std::string_view words) {
    begin(name);
    out_ += in_quotes(words);
  }

  template <typename Owner, size_t kCount>
  void values(const std::array<Field<Owner>, kCount>& fields, const Owner& owner) {
    for (const Field<Owner>& field : fields) {
      value(field.name, owner.*field.member);
    }
  }

  void histogram(std::string_view name, const Histogram& times) {
    open(name, '{');
    value("count", times.count());
    value("sum_seconds", in_seconds(times.sum));
    value("p50_seconds", in_seconds(times.quantile(0.5)));
    value("p99_seconds", in_seconds(times.quantile(0.99)));
    std::span<const uint64_t> counts = times.counts;
    while (!counts.empty() && counts.back() == 0) {
      counts = counts.first(counts.size() - 1);
    }
    open("buckets", '[');
    for (const uint64_t count : counts) {
      value({}, count);
    }
    out_ += "]}";
  }

  void traffic(const Counters& counters, const Latencies& latencies) {
    open("counters", '{');
    values(kCounterFields, counters);
    out_ += '}';
    open("latencies", '{');
    for (const auto& field : kLatencyFields) {
      histogram(field.name, latencies.*field.member);
    }
    out_ += '}';
  }

  void connection(const ConnectionSnapshot& snapshot) {
    const auto& [state, info, stats, last_error] = snapshot;
    open({}, '{');
    text("id", std::to_string(stats.id));  // As a number it would lose digits in most readers.
    value("worker", stats.worker);
    text("state", to_string(state));
    text("peer_name", info.peer_name.to_string());
    text("peer_addresses", to_string(info.peer_addresses));
    text("peer_socket", info.peer_socket.port() == 0 ? "" : info.peer_socket.to_string());
    text("peer_host", info.peer_host);
    value("peer_leaving", info.peer_leaving);
    text("authenticated_name", info.authenticated_name);
    text("auth_method", info.auth_method);
    value("lossy", info.lossy);
    value("secure", info.secure);
    value("calls", info.calls);
    text("stack", info.stack);
    text("stack_reason", info.stack_reason);
    open("skipped_stacks", '[');
    for (const SkippedStack& skipped : info.skipped_stacks) {
      open({}, '{');
      text("stack", skipped.stack);
      text("reason", skipped.reason);
      out_ += '}';
    }
    out_ += ']';
    text("last_error", last_error.message());
    text("waiting_for", stats.waiting_for);
    value("send_stalled", stats.send_stalled);
    values(kConnectionFields, stats);
    traffic(stats.counters, stats.latencies);
    out_ += '}';
  }

  void messenger(const Snapshot& snapshot) {
    const MessengerStats& stats = snapshot.stats;
    open({}, '{');
    value("messenger", snapshot.number);
    text("name", snapshot.name.to_string());
    text("network", stats.network);
    text("addresses", to_string(snapshot.addresses));
    text("stack_type", stats.stack_type);
    if (!snapshot.metrics_address.empty()) {
      text("metrics_address", snapshot.metrics_address);
    }
    values(kMessengerFields, stats);
    value("omitted_connections", snapshot.omitted_connections);
    traffic(stats.counters, stats.latencies);
    open("stack", '{');
    values(kStackFields, stats.stack);
    open("metrics", '{');
    for (const StackMetric& metric : stats.stack.metrics) {
      value(metric.name, metric.value);
    }
    out_ += "}}";
    open("workers", '[');
    for (size_t i = 0; i < stats.workers.size(); ++i) {
      open({}, '{');
      if (i < snapshot.unresponsive.size()) {
        value("unresponsive_seconds", in_seconds(snapshot.unresponsive[i]));
      }
      traffic(stats.workers[i].counters, stats.workers[i].latencies);
      out_ += '}';
    }
    out_ += ']';
    open("connections", '[');
    for (const ConnectionSnapshot& each : snapshot.connections) {
      connection(each);
    }
    out_ += "]}";
  }

  std::string out_;
};

}  // namespace

std::string json_text(std::span<const Snapshot> snapshots) { return JsonWriter().write(snapshots); }

std::string options_json(const OptionTable& table, std::span<const std::string> stack_types) {
  constexpr std::array kTypes = {"boolean", "integer", "size", "duration", "real", "text"};
  const auto whole = [](std::string_view text) { return in_quotes(text, text.size()); };
  const auto bound = [](double at) { return std::isfinite(at) ? fmt::to_string(at) : "null"; };
  std::vector<std::string> options;
  for (const Option& option : table.options()) {
    options.push_back(fmt::format(
        R"({{"name":"{}","type":"{}","default":{},"help":{},"min":{},"max":{},"choices":{},)"
        R"("reconfigurable":{}}})",
        option.name, kTypes.at(static_cast<size_t>(option.type)), whole(option.default_value),
        whole(option.help), bound(option.min), bound(option.max), whole(option.choices),
        option.reconfigurable));
  }
  std::vector<std::string> stacks(stack_types.size());
  std::ranges::transform(stack_types, stacks.begin(), whole);
  return fmt::format("{{\"options\":[{}],\"stack_types\":[{}]}}\n", fmt::join(options, ","),
                     fmt::join(stacks, ","));
}

}  // namespace msgr::monitoring
