#include "msg/async/address/HostName.h"

#include <fmt/core.h>

#include "msg/Log.h"
#include "msg/config/Values.h"
#include "msg/internal/Text.h"

namespace msgr {

Result<HostName> HostName::parse(std::string_view text) {
  constexpr size_t kLongestName = 254;  // With its last dot.
  std::string_view rest = trimmed(text);
  if (rest.starts_with("v2:") && rest.find(':', 3) != std::string_view::npos) {
    rest.remove_prefix(3);
  }
  const size_t colon = std::min(rest.find(':'), rest.size());
  const std::string name = lower_case(rest.substr(0, colon));
  // The rest is read with a stand-in for the host.
  const Result<Address> address = Address::parse("0.0.0.0" + std::string(rest.substr(colon)));
  if (name.size() > kLongestName || name.find_first_not_of("0123456789.") == std::string::npos ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") != std::string::npos ||
      !address || address->socket.port() == 0) {
    return Error(Errc::invalid_argument,
                 fmt::format("'{}' cannot be dialled: write HOST:PORT, with a host name or an IP "
                             "address, a port from 1 to 65535, and an IPv6 address in brackets",
                             printable(text)));
  }
  return HostName{name, address->socket.port(), address->nonce};
}

std::string HostName::to_string() const {
  return fmt::format("{}:{}{}", name, port, nonce == 0 ? "" : fmt::format("/{}", nonce));
}

}  // namespace msgr
