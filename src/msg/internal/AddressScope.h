#pragma once

// Which host an IP address means depends on where it is read. docs/addresses.md has the rules.

#include "msg/Address.h"

namespace msgr {

enum class AddressScope {
  wildcard,    ///< 0.0.0.0, :: or blank: means whichever host reads it.
  loopback,    ///< 127.0.0.0/8 or ::1: also means whichever host reads it.
  link_local,  ///< fe80::/10: valid on one link, whose interface number differs by host.
  global,      ///< Any other: means the same host everywhere.
};

/// An IPv4-mapped address has the scope of the IPv4 one.
AddressScope scope_of(const SocketAddress& address);
inline bool is_global(const SocketAddress& address) {
  return scope_of(address) == AddressScope::global;
}

/// Turns ::ffff:192.0.2.1 into 192.0.2.1, and leaves others alone.
SocketAddress unmapped(const SocketAddress& address);
/// Without the interface number of a link-local address.
SocketAddress without_interface(const SocketAddress& address);
/// Where a dial of `address` from this host arrives: unmapped, and on loopback for a wildcard.
SocketAddress destination_of(const SocketAddress& address);
/// Ignores ports, interface numbers and IPv4 mapping.
bool same_ip(const SocketAddress& one, const SocketAddress& other);

/// The two ends of a socket, as this host's stack reports them.
struct SocketEnds {
  SocketAddress local;
  SocketAddress peer;

  /// Whether the socket shows that it stays within this host.
  bool on_one_host() const;
};

}  // namespace msgr
