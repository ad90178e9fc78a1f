#pragma once

// This host's IP addresses, and the networks in which options look for them.

#include <optional>
#include <string_view>
#include <vector>

#include "msg/Address.h"

namespace msgr {

/// The addresses of the interfaces that are up, including tentative IPv6 ones. Do not call it on a
/// worker, since it waits for the kernel.
std::vector<SocketAddress> interface_addresses();

/// Whether `address` is a wildcard, on loopback, or one of `interfaces`.
bool belongs_to_host(const SocketAddress& address, const std::vector<SocketAddress>& interfaces);

/// A range of IP addresses, written 192.0.2.0/24 or 2001:db8::/32.
class Subnet {
 public:
  static std::optional<Subnet> parse(std::string_view text);
  /// A loopback or link-local address lies only in a subnet of its own scope, and not in ::/0.
  bool contains(const SocketAddress& address) const;

 private:
  SocketAddress base_;
  size_t prefix_bits_ = 0;
};

}  // namespace msgr
