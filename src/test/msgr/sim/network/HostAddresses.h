#pragma once

#include "msg/Address.h"

namespace msgr::sim {

/// Hosts are numbered from 0. Each has one address in 192.0.2.0/24 and one in 2001:db8::/120, and
/// calls itself 127.0.0.1 and ::1.
using Host = size_t;

SocketAddress host_address(Host host, uint16_t port, int family = AF_INET);
SocketAddress loopback_address(uint16_t port, int family = AF_INET);
SocketAddress wildcard_address(uint16_t port, int family = AF_INET);

/// Whether each host takes the address for its own: loopback, or the wildcard.
bool is_host_local(const SocketAddress& address);
/// The host that a dial from `from` to `target` reaches.
Host host_reached(Host from, const SocketAddress& target);

}  // namespace msgr::sim
