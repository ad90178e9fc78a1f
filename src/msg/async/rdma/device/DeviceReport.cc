#include <fmt/core.h>
#include <net/if.h>

#include <algorithm>

#include "msg/async/rdma/device/DeviceList.h"

namespace msgr::rdma {
namespace {

std::string state_name(ibv_port_state state) {
  switch (state) {
    case IBV_PORT_ACTIVE:
      return "active";
    case IBV_PORT_DOWN:
      return "down";
    case IBV_PORT_INIT:
      return "initializing";
    case IBV_PORT_ARMED:
      return "armed";
    default:
      return "unknown";
  }
}

std::string interface_name(unsigned index) {
  std::array<char, IF_NAMESIZE> name{};
  return if_indextoname(index, name.data()) != nullptr ? name.data() : "";
}

}  // namespace

Problem diagnose(const Port& port) {
  if (port.attributes.state == IBV_PORT_INIT || port.attributes.state == IBV_PORT_ARMED) {
    return {"the link is up, but no subnet manager has made the port active",
            "start one, such as opensm, on the fabric"};
  }
  if (!port.is_active()) {
    return {"the port is down", "check the cable, and bring the link up (ip link set NAME up)"};
  }
  if (std::ranges::all_of(port.routes, &Route::is_link_local)) {
    return {"the port has no IP address",
            "give its network interface one (ip address add ADDRESS dev NAME)"};
  }
  return {};
}

DevicePort describe(const Port& port) {
  DevicePort result{.number = port.number,
                    .state = state_name(port.attributes.state),
                    .link_layer = port.is_ethernet() ? "Ethernet" : "InfiniBand",
                    .mtu_bytes = mtu_bytes(port.attributes.active_mtu),
                    .lid = port.attributes.lid,
                    .problem = diagnose(port)};
  for (const Route& route : port.routes) {
    if (route.ip != Gid{}) {
      result.addresses.push_back({.ip = gid_text(route.ip),
                                  .interface = interface_name(route.interface),
                                  .protocol = std::string(to_string(route.fabric)),
                                  .gid_index = route.gid_index});
    }
  }
  return result;
}

}  // namespace msgr::rdma

namespace msgr {

DeviceReport list_devices() {
  DeviceReport report = rdma::DeviceList({}).report();
  report.locked_memory_limit_bytes = rdma::locked_memory_limit_bytes();

  const Config defaults;
  const size_t workers = defaults.get_uint("ms_async_op_threads");
  const auto wanted = rdma::MemoryPlan::make(defaults, workers, std::nullopt);
  const auto allowed = rdma::MemoryPlan::make(defaults, workers, report.locked_memory_limit_bytes);
  if (!allowed || *allowed != *wanted) {
    report.locked_memory_problem = {
        fmt::format("the default pools can grow to {} MiB; unless the process has CAP_IPC_LOCK, "
                    "the limit {}",
                    wanted->total_bytes(defaults, workers) >> 20U,
                    allowed ? "means fewer connections and more copying" : "rules out RDMA"),
        std::string(rdma::kRaiseLockedMemory)};
  }
  return report;
}

}  // namespace msgr
