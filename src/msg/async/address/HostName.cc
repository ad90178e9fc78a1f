#include "msg/async/address/HostName.h"

#include <fmt/core.h>

#include "msg/Log.h"

namespace msgr {

Result<HostName> HostName::parse(std::string_view text) {
  const Result<HostAddress> host = HostAddress::parse(text);
  if (!host || host->name.empty() || host->address.kind == Address::Kind::v1 ||
      host->address.socket.port() == 0) {
    return Error(Errc::invalid_argument,
                 fmt::format("'{}' cannot be dialled: write HOST:PORT, with a host name or an IP "
                             "address, a port from 1 to 65535, and an IPv6 address in brackets",
                             printable(text)));
  }
  return HostName{host->name, host->address.socket.port(), host->address.nonce};
}

std::string HostName::to_string() const {
  return fmt::format("{}:{}{}", name, port, nonce == 0 ? "" : fmt::format("/{}", nonce));
}

}  // namespace msgr
