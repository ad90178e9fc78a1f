#pragma once

#include <memory>
#include <string>
#include <vector>

#include "msg/Address.h"
#include "msg/Devices.h"
#include "msg/async/rdma/device/Device.h"
#include "msg/async/rdma/device/Topology.h"
#include "msg/async/rdma/wire/RdmaWire.h"

namespace msgr::rdma {

/// One way out of this host: a device, a port and a GID, and the IP address that they serve.
struct Route {
  std::shared_ptr<Device> device{};
  uint8_t port = 0;
  Fabric fabric = Fabric::roce_v2;
  Gid gid{};
  uint8_t gid_index = 0;
  uint16_t lid = 0;
  uint16_t partition = 0xffff;
  uint16_t partition_index = 0;
  ibv_mtu mtu = IBV_MTU_1024;
  uint32_t max_message_bytes = 0;
  bool needs_global_header = false;
  /// All zeros for an InfiniBand port's own route, which serves any address.
  Gid ip{};
  unsigned interface = 0;
  /// Of the iWARP ports under a bond, librdmacm takes the one with the bond's MAC address.
  bool has_interface_mac = false;
  /// A RoCE port lists the addresses of every network namespace, and this is another's.
  bool is_foreign = false;

  bool is_link_local() const { return ip[0] == 0xfe && (ip[1] & 0xc0U) == 0x80; }
  /// Whether an ordinary address of this network namespace leads to it.
  bool is_addressable() const { return !is_link_local() && !is_foreign; }
  /// Whether a queue pair that was set up on `other` is still good on this route.
  bool same_path(const Route& other) const;
  /// Such as `mlx5_0 port 1`.
  std::string name() const;
};

struct Port {
  uint8_t number = 0;
  ibv_port_attr attributes{};
  std::vector<Route> routes{};
  /// Why it has no route with an address of this namespace, if more is known than that.
  Problem obstacle{};

  bool is_active() const { return attributes.state == IBV_PORT_ACTIVE; }
  bool is_ethernet() const { return attributes.link_layer == IBV_LINK_LAYER_ETHERNET; }
};

/// Asks the device for its ports. A device that turns out to be gone is declared failed.
/// `partition` replaces the partition of every InfiniBand route.
Result<std::vector<Port>> query_ports(const std::shared_ptr<Device>& device,
                                      const Result<Interfaces>& interfaces,
                                      std::optional<uint16_t> partition);
/// Why no connection can use the port, if none can.
Problem diagnose(const Port& port);
DevicePort describe(const Port& port);

}  // namespace msgr::rdma
