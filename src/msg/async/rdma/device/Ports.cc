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

/// Makes the routes of one port from its GIDs.
class RouteFinder {
 public:
  RouteFinder(const std::shared_ptr<Device>& device, Port& port,
              const Result<Interfaces>& interfaces, std::optional<uint16_t> partition)
      : device_(device),
        port_(port),
        interfaces_(interfaces),
        partition_(partition),
        bound_(port.is_ethernet() ? read_port_interface(device->name(), port.number)
                                  : std::nullopt) {
    if (bound_ == 0U) {
      port_.obstacle = in_another_namespace();
    }
  }

  Error add(const ibv_gid_entry& entry) {
    Route route{.device = device_,
                .port = port_.number,
                .gid_index = static_cast<uint8_t>(entry.gid_index),
                .lid = port_.attributes.lid,
                .mtu = port_.attributes.active_mtu,
                .max_message_bytes = port_.attributes.max_msg_sz,
                .interface = entry.ndev_ifindex};
    std::ranges::copy(entry.gid.raw, route.gid.begin());
    if (device_->is_iwarp()) {
      route.fabric = Fabric::iwarp;
      // Before Linux 6.6 the GID names no interface. Later it may name one of another namespace.
      add_interfaces(route, bound_.value_or(route.interface));
    } else if (port_.is_ethernet()) {
      route.fabric = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? Fabric::roce_v2 : Fabric::roce_v1;
      add_roce(std::move(route));
    } else {
      return add_infiniband(std::move(route));
    }
    return {};
  }

 private:
  static Problem in_another_namespace() {
    return {"the port's network interface is in another network namespace",
            "use the host's network (such as docker run --network host), or move an interface of "
            "the card, such as a virtual function, into this namespace"};
  }

  void add_roce(Route route) {
    route.needs_global_header = true;
    route.ip = route.gid;
    // The port makes a link-local GID of its own, which no interface need hold.
    route.is_foreign =
        interfaces_ && !interfaces_->has_ip(route.ip) && (!route.is_link_local() || bound_ == 0U);
    if (route.is_foreign && !bound_) {
      port_.obstacle = in_another_namespace();
    }
    port_.routes.push_back(std::move(route));
  }

  Error add_infiniband(Route route) {
    route.fabric = Fabric::infiniband;
    route.needs_global_header = (port_.attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
    if (!partition_) {
      __be16 key = 0;
      if (ibv_query_pkey(device_->context(), port_.number, 0, &key) != 0) {
        return device_->error(errno, "ibv_query_pkey");
      }
      route.partition = be16toh(key);
    } else if (!find_partition(route, *partition_)) {
      port_.obstacle = {
          fmt::format("the port is not in the partition {:#06x} of ms_async_rdma_pkey",
                      *partition_),
          "have the subnet manager add it, or choose another partition"};
      return {};
    }
    port_.routes.push_back(route);
    add_interfaces(route, 0);
    return {};
  }

  /// InfiniBand and iWARP GIDs hold no IP address, so it comes from the port's network interfaces.
  void add_interfaces(const Route& own, unsigned lowest) {
    if (own.gid_index != 0) {
      return;
    }
    if (!interfaces_) {
      port_.obstacle = {
          interfaces_.error().message(),
          "allow netlink sockets (AF_NETLINK in RestrictAddressFamilies of a systemd unit)"};
      return;
    }
    for (const Interface& interface : interfaces_->all) {
      if (interface.ips.empty()) {
        continue;
      }
      unsigned key = interface.ipoib_partition(own.gid).value_or(0);  // No partition has 0.
      if (key == 0 && (lowest == 0 || !interfaces_->rests_on(interface, lowest))) {
        const std::string folder = device_->sysfs_path() + "/device/net/" + interface.name;
        if (read_sysfs_number(folder + "/dev_port") != own.port - 1U) {
          continue;
        }
        key = read_sysfs_number(folder + "/pkey").value_or(0);
      }
      Route route = own;
      route.interface = interface.index;
      route.has_interface_mac = interface.has_mac_of(own.gid);
      if (key == 0 || partition_ || find_partition(route, key)) {
        for (const Gid& ip : interface.ips) {
          route.ip = ip;
          port_.routes.push_back(route);
        }
      }
    }
  }

  const std::shared_ptr<Device>& device_;
  Port& port_;
  const Result<Interfaces>& interfaces_;
  const std::optional<uint16_t> partition_;
  const std::optional<unsigned> bound_;  // As read_port_interface() gives it.
};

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
                                      const Result<Interfaces>& interfaces,
                                      std::optional<uint16_t> partition) {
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
  for (Port& port : ports) {
    RouteFinder finder(device, port, interfaces, partition);
    for (const ibv_gid_entry& entry : table) {
      // An address vector has one byte for the index.
      if (entry.port_num == port.number && entry.gid_index <= UINT8_MAX) {
        if (Error error = finder.add(entry)) {
          return error;
        }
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
  if (std::ranges::any_of(port.routes, &Route::is_addressable)) {
    return {};
  }
  if (port.obstacle) {
    return port.obstacle;
  }
  return {"the port has no IP address",
          "give its network interface one (ip address add ADDRESS dev NAME)"};
}

DevicePort describe(const Port& port) {
  DevicePort result{.number = port.number,
                    .state = state_name(port.attributes.state),
                    .link_layer = port.is_ethernet() ? "Ethernet" : "InfiniBand",
                    .mtu_bytes = mtu_bytes(port.attributes.active_mtu),
                    .lid = port.attributes.lid,
                    .problem = diagnose(port)};
  for (const Route& route : port.routes) {
    if (route.ip != Gid{} && !route.is_foreign) {
      result.addresses.push_back({.ip = gid_text(route.ip),
                                  .interface = interface_name(route.interface),
                                  .protocol = std::string(to_string(route.fabric)),
                                  .gid_index = route.gid_index});
    }
  }
  return result;
}

}  // namespace msgr::rdma
