#include "msg/async/rdma/device/Ports.h"

#include <fmt/core.h>
#include <net/if.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "msg/async/rdma/device/Netlink.h"

namespace msgr::rdma {
namespace {

constexpr uint16_t kFullMember = 0x8000;

std::optional<unsigned> read_sysfs_number(const std::string& path) {
  std::ifstream file(path);
  unsigned number = 0;
  file.unsetf(std::ios::basefield);  // Lets 0x choose hexadecimal.
  return file >> number ? std::optional(number) : std::nullopt;
}

bool find_partition(Route& route, uint16_t key) {
  for (const unsigned membership : {kFullMember, uint16_t{0}}) {
    route.partition = (key & ~kFullMember) | membership;
    const int index =
        ibv_get_pkey_index(route.device->context(), route.port, htobe16(route.partition));
    if (index >= 0) {
      route.partition_index = index;
      return true;
    }
  }
  return false;
}

/// InfiniBand and iWARP GIDs hold no IP address, so it comes from the port's network interfaces.
void add_interface_routes(const Route& own, const Interfaces& interfaces, Port& port) {
  // Before Linux 6.6 an iWARP GID names no interface. Later it may name one of another namespace.
  const unsigned bound =
      own.fabric == Fabric::iwarp
          ? read_port_interface(own.device->name(), own.port).value_or(own.interface)
          : 0;
  for (const Interface& interface : interfaces.all) {
    if (interface.ips.empty()) {
      continue;
    }
    std::optional<unsigned> key = interface.ipoib_partition(own.gid);
    if (!key && (bound == 0 || !interfaces.rests_on(interface, bound))) {
      const std::string folder = own.device->sysfs_path() + "/device/net/" + interface.name;
      if (read_sysfs_number(folder + "/dev_port") != own.port - 1U) {
        continue;
      }
      key = read_sysfs_number(folder + "/pkey");
    }
    Route route = own;
    route.interface = interface.index;
    route.has_interface_mac = interface.has_mac_of(own.gid);
    if (!key || find_partition(route, *key)) {
      for (const Gid& ip : interface.ips) {
        route.ip = ip;
        port.routes.push_back(route);
      }
    }
  }
}

Error add_routes(const std::shared_ptr<Device>& device, const ibv_gid_entry& entry,
                 const Interfaces& interfaces, Port& port) {
  Route route{.device = device,
              .port = port.number,
              .gid_index = static_cast<uint8_t>(entry.gid_index),
              .lid = port.attributes.lid,
              .mtu = port.attributes.active_mtu,
              .max_message_bytes = port.attributes.max_msg_sz,
              .interface = entry.ndev_ifindex};
  std::ranges::copy(entry.gid.raw, route.gid.begin());
  if (!device->is_iwarp() && port.is_ethernet()) {
    route.fabric = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? Fabric::roce_v2 : Fabric::roce_v1;
    route.needs_global_header = true;
    route.ip = route.gid;
    port.routes.push_back(std::move(route));
    return {};
  }
  route.fabric = device->is_iwarp() ? Fabric::iwarp : Fabric::infiniband;
  if (route.fabric == Fabric::infiniband) {
    __be16 key = 0;
    if (ibv_query_pkey(device->context(), port.number, 0, &key) != 0) {
      return device->error(errno, "ibv_query_pkey");
    }
    route.partition = be16toh(key);
    route.needs_global_header = (port.attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
    port.routes.push_back(route);
  }
  if (entry.gid_index == 0) {
    add_interface_routes(route, interfaces, port);
  }
  return {};
}

std::string state_name(ibv_port_state state) {
  constexpr std::array kNames = {"unknown", "down", "initializing", "armed", "active"};
  return kNames.at(state <= IBV_PORT_ACTIVE ? state : IBV_PORT_NOP);
}

std::string interface_name(unsigned index) {
  std::array<char, IF_NAMESIZE> name{};
  return if_indextoname(index, name.data()) != nullptr ? name.data() : "";
}

}  // namespace

bool Route::same_path(const Route& other) const {
  return device == other.device && port == other.port && fabric == other.fabric &&
         gid == other.gid && gid_index == other.gid_index && lid == other.lid &&
         partition == other.partition && partition_index == other.partition_index &&
         mtu >= other.mtu;
}

std::string Route::name() const { return fmt::format("{} port {}", device->name(), port); }

Result<std::vector<Port>> query_ports(const std::shared_ptr<Device>& device,
                                      const Interfaces& interfaces) {
  std::vector<Port> ports(device->limits().phys_port_cnt);
  size_t table_length = 0;
  for (size_t index = 0; index < ports.size(); ++index) {
    Port& port = ports[index];
    port.number = index + 1;
    if (const int number = ibv_query_port(device->context(), port.number, &port.attributes)) {
      if (number == EIO || number == ENODEV) {
        device->declare_failed();
      }
      return device->error(number, "ibv_query_port");
    }
    table_length += port.attributes.gid_tbl_len;
  }

  std::vector<ibv_gid_entry> table(std::max<size_t>(table_length, 1));
  const ssize_t found = ibv_query_gid_table(device->context(), table.data(), table.size(), 0);
  if (found < 0) {
    return device->error(static_cast<int>(-found), "ibv_query_gid_table");
  }
  table.resize(found);
  std::ranges::sort(table, {}, &ibv_gid_entry::gid_index);
  for (const ibv_gid_entry& entry : table) {
    // An address vector has one byte for the index.
    if (entry.port_num - 1 < ports.size() && entry.gid_index <= UINT8_MAX) {
      if (Error error = add_routes(device, entry, interfaces, ports[entry.port_num - 1])) {
        return error;
      }
    }
  }
  return ports;
}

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
