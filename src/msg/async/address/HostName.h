#pragma once

#include "msg/Address.h"

namespace msgr {

/// A peer that is known by name, written `[v2:]NAME:PORT[/NONCE]`.
struct HostName {
  /// A mistyped IP address is an error, and so never goes to a name server.
  static Result<HostName> parse(std::string_view text);
  /// The same for every way to write it.
  std::string to_string() const;
  Address at(const SocketAddress& ip) const { return {ip.with_port(port), nonce}; }

  std::string name;  ///< In lower case.
  uint16_t port = 0;
  uint32_t nonce = 0;
};

}  // namespace msgr
