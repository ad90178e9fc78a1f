#include "tools/common/Json.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <tuple>

namespace msgr::tool {
namespace {

using Json = nlohmann::ordered_json;

double rounded(double figure) { return std::round(figure * 100) / 100; }

Json value_in_force(const Config& config, const Option& option) {
  switch (option.type) {
    case Option::Type::boolean:
      return config.get_bool(option.name);
    case Option::Type::integer:
    case Option::Type::size:
      return config.get_uint(option.name);
    case Option::Type::duration: {
      const double seconds =
          std::chrono::duration<double>(config.get_duration(option.name)).count();
      return seconds == std::floor(seconds) ? Json(static_cast<uint64_t>(seconds)) : Json(seconds);
    }
    case Option::Type::real:
      return config.get_real(option.name);
    case Option::Type::text:
      break;
  }
  return printable(config.get(option.name));
}

Json describe(const Problem& problem) {
  Json json;
  if (problem) {
    json["cause"] = printable(problem.cause);
    json["remedy"] = printable(problem.remedy);
  }
  return json;
}

Json describe(const DeviceAddress& address) {
  Json json;
  json["ip"] = address.ip;
  json["interface"] = printable(address.interface);
  json["protocol"] = address.protocol;
  json["gid_index"] = address.gid_index;
  return json;
}

Json describe(const DevicePort& port) {
  Json json;
  json["number"] = port.number;
  json["state"] = port.state;
  json["link_layer"] = port.link_layer;
  json["mtu_bytes"] = port.mtu_bytes;
  json["lid"] = port.lid;
  json["addresses"] = Json::array();
  for (const DeviceAddress& address : port.addresses) {
    json["addresses"].push_back(describe(address));
  }
  json["problem"] = describe(port.problem);
  return json;
}

Json describe(const DeviceInfo& device) {
  Json json;
  json["name"] = printable(device.name);
  json["has_shared_receive_queues"] = device.has_shared_receive_queues;
  json["has_memory_windows"] = device.has_memory_windows;
  json["ports"] = Json::array();
  for (const DevicePort& port : device.ports) {
    json["ports"].push_back(describe(port));
  }
  json["problem"] = describe(device.problem);
  return json;
}

Json describe(const RdmaInfo& rdma) {
  Json json;
  json["device"] = printable(rdma.device);
  json["port"] = rdma.port;
  json["protocol"] = rdma.protocol;
  json["gid_index"] = rdma.gid_index;
  json["mtu_bytes"] = rdma.mtu_bytes;
  json["inline_bytes"] = rdma.inline_bytes;
  json["send_sges"] = rdma.send_sges;
  json["send_bytes"] = rdma.send_bytes;
  json["send_queue_depth"] = rdma.send_queue_depth;
  json["read_depth"] = rdma.read_depth;
  json["uses_shared_receive_queue"] = rdma.uses_shared_receive_queue;
  json["has_memory_windows"] = rdma.has_memory_windows;
  json["uses_rdma_cm"] = rdma.uses_rdma_cm;
  json["uses_bulk_queue_pair"] = rdma.uses_bulk_queue_pair;
  return json;
}

/// Null if there are none.
Json describe(const PortCounters& counters) {
  Json json;
  for (const auto& [name, value] : counters) {
    json[printable(name)] = value;
  }
  return json;
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(printable(text)); }

Json describe(const StepReport& step) {
  Json json;
  json["name"] = step.name;
  json["ok"] = !step.error;
  json["stack"] = step.stack;
  json["completed"] = step.completed;
  json["bytes"] = step.bytes;
  json["seconds"] = step.seconds;
  json["ops_per_s"] = rounded(step.per_second(step.completed));
  json["bytes_per_s"] = rounded(step.per_second(step.bytes));
  json["copied_bytes"] = step.copied_bytes;
  json["server_copied_bytes"] = step.server_copied_bytes ? Json(*step.server_copied_bytes) : Json();
  json["error"] = text_or_null(step.error.message());
  return json;
}

/// Throws if it is no JSON, or nests so deeply that copying or printing it could overflow the
/// stack.
Json parse_shallow(const std::string& text) {
  constexpr int kMaxDepth = 32;
  // A pass of its own that keeps nothing: with a callback, building a long array is quadratic.
  std::ignore = Json::parse(text, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    return depth > kMaxDepth ? throw std::length_error("JSON nests too deeply") : false;
  });
  return Json::parse(text);
}

std::string text_at(const Json& json, const char* name) {
  return printable(json.at(name).get<std::string>());
}

Duration duration_at(const Json& json, const char* name) {
  const std::chrono::duration<double> seconds(std::clamp(json.at(name).get<double>(), 0.0, 9e9));
  return std::chrono::round<Duration>(seconds);
}

Histogram read_histogram(const Json& json) {
  Histogram histogram;
  const Json& buckets = json.at("buckets");
  for (size_t i = 0; i < std::min(buckets.size(), Histogram::kBuckets); ++i) {
    histogram.counts[i] = buckets.at(i);
  }
  histogram.sum = duration_at(json, "sum_seconds");
  return histogram;
}

/// Only the counters that the table uses.
void read_traffic(const Json& json, Counters& counters, Latencies& latencies) {
  for (const auto& [name, counter] :
       {std::pair("messages_sent", &Counters::messages_sent),
        {"messages_received", &Counters::messages_received},
        {"bytes_sent", &Counters::bytes_sent},
        {"bytes_received", &Counters::bytes_received},
        {"faults", &Counters::faults},
        {"reconnects", &Counters::reconnects},
        {"connection_throttle_stalls", &Counters::connection_throttle_stalls},
        {"type_throttle_stalls", &Counters::type_throttle_stalls},
        {"dispatch_throttle_stalls", &Counters::dispatch_throttle_stalls},
        {"receive_budget_stalls", &Counters::receive_budget_stalls},
        {"send_stalls", &Counters::send_stalls}}) {
    counters.*counter = json.at("counters").at(name);
  }
  const Json& times = json.at("latencies");
  latencies = {read_histogram(times.at("send")), read_histogram(times.at("receive")),
               read_histogram(times.at("handler"))};
}

ConnectionSample read_connection(const Json& json) {
  ConnectionSample sample;
  sample.state = text_at(json, "state");
  sample.peer = text_at(json, "authenticated_name");
  if (sample.peer.empty()) {
    sample.peer = text_at(json, "peer_name");
  }
  sample.address = text_at(json, "peer_socket");
  if (sample.address.empty()) {
    sample.address = text_at(json, "peer_addresses");
  }
  sample.stack = text_at(json, "stack");
  sample.stack_reason = text_at(json, "stack_reason");
  sample.last_error = text_at(json, "last_error");
  sample.lossy = json.at("lossy");
  ConnectionStats& stats = sample.stats;
  stats.id = std::strtoull(text_at(json, "id").c_str(), nullptr, 10);
  stats.worker = json.at("worker");
  stats.send_queue_bytes = json.at("send_queue_bytes");
  stats.dispatch_queue_bytes = json.at("dispatch_queue_bytes");
  stats.send_stalled = json.at("send_stalled");
  stats.waiting_for = text_at(json, "waiting_for");
  read_traffic(json, stats.counters, stats.latencies);
  return sample;
}

MessengerSample read_messenger(const Json& json) {
  MessengerSample sample;
  sample.number = json.at("messenger");
  sample.name = text_at(json, "name");
  sample.addresses = text_at(json, "addresses");
  sample.omitted_connections = json.at("omitted_connections");
  MessengerStats& stats = sample.stats;
  stats.network = text_at(json, "network");
  stats.stack_type = text_at(json, "stack_type");
  stats.connections = json.at("open_connections");
  stats.handshakes = json.at("handshakes");
  stats.standby_sessions = json.at("standby_sessions");
  stats.send_queue_bytes = json.at("send_queue_bytes");
  stats.dispatch_queue_bytes = json.at("dispatch_queue_bytes");
  stats.stack.pinned_bytes = json.at("stack").at("pinned_bytes");
  stats.stack.credit_stalls = json.at("stack").at("credit_stalls");
  const Json metrics = json.at("stack").value("metrics", Json::object());  // Absent in 0.1.0.
  for (const auto& metric : metrics.items()) {
    stats.stack.metrics.push_back({.name = printable(metric.key()), .value = metric.value()});
  }
  read_traffic(json, stats.counters, stats.latencies);
  for (const Json& each : json.at("workers")) {
    WorkerStats& worker = stats.workers.emplace_back();
    read_traffic(each, worker.counters, worker.latencies);
    sample.unresponsive.push_back(duration_at(each, "unresponsive_seconds"));
  }
  for (const Json& each : json.at("connections")) {
    sample.connections.push_back(read_connection(each));
  }
  return sample;
}

}  // namespace

std::optional<MessengerSample> parse_stats(const std::string& reply) try {
  return read_messenger(parse_shallow(reply).at("messengers").at(0));
} catch (const std::exception&) {
  return std::nullopt;
}

std::optional<std::string> merge_stats(const std::vector<std::string>& replies) try {
  Json merged;
  for (const std::string& reply : replies) {
    merged["messengers"].push_back(std::move(parse_shallow(reply).at("messengers").at(0)));
  }
  return merged.dump(-1, ' ', true);
} catch (const std::exception&) {
  return std::nullopt;
}

Result<std::vector<std::string>> declare_daemon_options(const std::string& reply,
                                                        OptionTable& table) try {
  constexpr auto kTypes =
      std::to_array<std::string_view>({"boolean", "integer", "size", "duration", "real", "text"});
  const Json json = parse_shallow(reply);
  std::vector<Option> options;
  for (const Json& each : json.at("options")) {
    const auto text = [&](const char* name) -> std::string_view {
      return each.at(name).get_ref<const std::string&>();
    };
    const auto bound = [&](const char* name, double otherwise) {
      return each.at(name).is_null() ? otherwise : each.at(name).get<double>();
    };
    // A type that a later release adds is shown as text.
    const auto* type = std::find(kTypes.begin(), kTypes.end() - 1, text("type"));
    Option option{text("name"), static_cast<Option::Type>(type - kTypes.begin()), text("default"),
                  text("help")};
    if (option.type == Option::Type::text) {
      option.choices = text("choices");
    } else {
      option.min = bound("min", -HUGE_VAL);
      option.max = bound("max", HUGE_VAL);
    }
    if (table.find(option.name) == nullptr) {
      options.push_back(option);
    }
  }
  if (Error error = table.declare(options)) {
    return error;
  }
  return json.at("stack_types").get<std::vector<std::string>>();
} catch (const std::exception&) {
  return Error(Errc::malformed,
               "--options-from: the answer is cut short, or it is not a msgr admin socket");
}

std::string to_json(const BenchReport& report) {
  Json json;
  json["stack"] = report.stack;
  json["lossy"] = report.lossy;
  json["secure"] = report.secure;
  json["op"] = report.plan.op;
  json["size"] = report.plan.sizes.mean();
  json["min_size"] = report.plan.sizes.smallest();
  json["max_size"] = report.plan.sizes.largest();
  json["depth"] = report.plan.depth;
  json["connections"] = report.plan.connections;
  json["completed"] = report.completed;
  json["errors"] = report.errors;
  json["reconnects"] = report.reconnects;
  json["seconds"] = report.seconds;
  json["ops_per_s"] = rounded(report.ops_per_s);
  json["bytes_per_s"] = rounded(report.bytes_per_s);
  json["p50_us"] = rounded(report.p50_us);
  json["p99_us"] = rounded(report.p99_us);
  json["copied_bytes"] = report.copied_bytes;
  if (report.error) {
    json["error"] = printable(report.error.message());
  }
  return json.dump();
}

std::string to_json(const SelftestReport& report) {
  const ConnectionInfo& info = report.connection;
  Json json;
  json["ok"] = !report.error;
  json["error"] = text_or_null(report.error.message());
  json["server_version"] = text_or_null(report.server_version);
  json["stack"] = text_or_null(info.stack);
  json["stack_reason"] = text_or_null(info.stack_reason);
  json["rdma"] = info.rdma ? describe(*info.rdma) : Json();
  json["p50_us"] = report.round_trip ? Json(rounded(report.round_trip->p50_us)) : Json();
  json["p99_us"] = report.round_trip ? Json(rounded(report.round_trip->p99_us)) : Json();
  json["retransmissions"] = describe(report.retransmissions);
  json["server_retransmissions"] = describe(report.server_retransmissions);
  json["steps"] = Json::array();
  for (const StepReport& step : report.steps) {
    json["steps"].push_back(describe(step));
  }
  json["notes"] = Json::array();
  for (const std::string& note : report.notes) {
    json["notes"].push_back(printable(note));
  }
  return json.dump();
}

std::optional<std::string> parse_server_version(const std::string& text) try {
  const Json json = parse_shallow(text);
  return text_at(json, "server") == "msgr" ? std::optional(text_at(json, "version")) : std::nullopt;
} catch (const std::exception&) {
  return std::nullopt;
}

std::string to_json(const Config& config) {
  Json json;
  for (const Option& option : config.option_table().options()) {
    Json& entry = json[std::string(option.name)];
    entry["value"] = value_in_force(config, option);
    entry["source"] = printable(config.source(option.name));
  }
  return json.dump(2);
}

std::string to_json(const DeviceReport& report) {
  Json json;
  json["devices"] = Json::array();
  for (const DeviceInfo& device : report.devices) {
    json["devices"].push_back(describe(device));
  }
  const std::optional<uint64_t>& limit = report.locked_memory_limit_bytes;
  json["locked_memory_limit_bytes"] = limit ? Json(*limit) : Json();
  json["locked_memory_problem"] = describe(report.locked_memory_problem);
  json["problem"] = describe(report.problem);
  return json.dump(2);
}

}  // namespace msgr::tool
