#include "tools/Json.h"

#include <cmath>
#include <nlohmann/json.hpp>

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

}  // namespace

std::string to_json(const BenchReport& report) {
  Json json;
  json["stack"] = report.stack;
  json["lossy"] = report.lossy;
  json["secure"] = report.secure;
  json["op"] = report.plan.op;
  json["size"] = report.plan.size;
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

std::string to_json(const Config& config) {
  Json json;
  for (const Option& option : Config::options()) {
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
