#pragma once

#include <optional>
#include <string>
#include <vector>

#include "msg/Address.h"
#include "msg/async/rdma/wire/RdmaWire.h"

namespace msgr::rdma {

struct Interface {
  unsigned index = 0;
  std::string name{};
  unsigned lower = 0;   ///< What a VLAN, macvlan or ipvlan is made on.
  unsigned master = 0;  ///< The bond, team or bridge that it belongs to.
  std::vector<uint8_t> link_address{};
  std::vector<uint8_t> broadcast{};
  std::vector<Gid> ips{};

  /// The partition key, if this is an IPoIB interface of the port with that GID. A bond counts
  /// for the port of its active member.
  std::optional<uint16_t> ipoib_partition(const Gid& port_gid) const;
  /// Whether its MAC address is the one that an iWARP port's GID begins with.
  bool has_mac_of(const Gid& port_gid) const;
};

/// The network interfaces of one namespace.
struct Interfaces {
  std::vector<Interface> all{};

  /// Whether `upper` is the interface `index`, or is stacked on it at any height.
  bool rests_on(const Interface& upper, unsigned index) const;
  bool has_ip(const Gid& ip) const;
};

/// An IP address as RoCE writes it: IPv4 is mapped into IPv6.
Gid to_gid(const SocketAddress& address);
std::string gid_text(const Gid& gid);

}  // namespace msgr::rdma
