#include <fmt/core.h>

#include "msg/Devices.h"
#include "tools/Commands.h"
#include "tools/common/Json.h"

namespace msgr::tool {
namespace {

void print_problem(std::string_view indent, const Problem& problem) {
  if (problem) {
    fmt::print("{0}problem: {1}\n{0}remedy: {2}\n", indent, printable(problem.cause),
               printable(problem.remedy));
  }
}

void print_port(const DevicePort& port) {
  fmt::print("  port {}: {}, {}, MTU {}{}\n", port.number, port.state, port.link_layer,
             port.mtu_bytes, port.lid == 0 ? "" : fmt::format(", LID {}", port.lid));
  for (const DeviceAddress& address : port.addresses) {
    fmt::print("    {} on {}: {}, GID {}\n", address.ip, printable(address.interface),
               address.protocol, address.gid_index);
  }
  print_problem("    ", port.problem);
}

void print_device(const DeviceInfo& device) {
  fmt::print("{}\n", printable(device.name));
  if (!device.problem) {
    fmt::print("  shared receive queues: {}; memory windows: {}\n",
               device.has_shared_receive_queues ? "yes" : "no",
               device.has_memory_windows ? "yes" : "no");
  }
  for (const DevicePort& port : device.ports) {
    print_port(port);
  }
  print_problem("  ", device.problem);
}

}  // namespace

Error show_devices(bool json) {
  const DeviceReport report = list_devices();
  if (json) {
    fmt::print("{}\n", to_json(report));
    return {};
  }
  for (const DeviceInfo& device : report.devices) {
    print_device(device);
  }
  print_problem("", report.problem);
  const std::optional<uint64_t>& limit = report.locked_memory_limit_bytes;
  fmt::print("locked-memory limit: {}\n",
             limit ? fmt::format("{} KiB", *limit / 1024) : "unlimited");
  print_problem("  ", report.locked_memory_problem);
  return {};
}

}  // namespace msgr::tool
