#include "tools/common/HostNames.h"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <cctype>
#include <memory>

namespace msgr::tool {
namespace {

/// A mistyped IP address is not one, and so never goes to a name server.
bool is_host_name(std::string_view host) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  return std::ranges::all_of(host, allowed) &&
         host.find_first_not_of("0123456789.") != std::string_view::npos;
}

Result<SocketAddress> look_up(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int problem = getaddrinfo(host.c_str(), nullptr, &hints, &first); problem != 0) {
    return Error(Errc::invalid_argument,
                 fmt::format("cannot find the host '{}': {}; check the name, or give an IP address",
                             host, gai_strerror(problem)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  const addrinfo* ipv4 = first;
  while (ipv4 != nullptr && ipv4->ai_family != AF_INET) {
    ipv4 = ipv4->ai_next;
  }
  const addrinfo* chosen = ipv4 != nullptr ? ipv4 : first;
  return SocketAddress::from_native(chosen->ai_addr, chosen->ai_addrlen);
}

Result<Address> resolve_address(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
  Result<Address> numeric = Address::parse(text);
  const bool prefixed =
      text.starts_with("v1:") || text.starts_with("v2:") || text.starts_with("any:");
  const size_t start = prefixed ? text.find(':') + 1 : 0;
  const size_t end = std::min(text.find_first_of(":/", start), text.size());
  const std::string host(text.substr(start, end - start));
  if (numeric || !is_host_name(host)) {
    return numeric;
  }
  // The rest is checked first, with a stand-in for the host.
  Result<Address> address =
      Address::parse(fmt::format("{}0.0.0.0{}", text.substr(0, start), text.substr(end)));
  if (!address || address->socket.family() != AF_INET) {
    return Error(Errc::invalid_argument,
                 fmt::format("'{}' is not an address: write [v2:]HOST:PORT[/NONCE], with a port "
                             "up to 65535 and an IPv6 host in brackets",
                             text));
  }
  const Result<SocketAddress> socket = look_up(host);
  if (!socket) {
    return socket.error();
  }
  address->socket = socket->with_port(address->socket.port());
  return address;
}

}  // namespace

Result<AddressList> resolve_addresses(std::string_view text) {
  if (Result<AddressList> numeric = parse_address_list(text)) {
    return numeric;
  }
  if (text.starts_with('[') && text.ends_with(']')) {
    text = text.substr(1, text.size() - 2);
  }
  AddressList addresses;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    const Result<Address> address = resolve_address(text.substr(start, end - start));
    if (!address) {
      return address.error();
    }
    addresses.push_back(*address);
    start = end + 1;
  }
  return addresses;
}

std::string lone_host_name(std::string_view text) {
  if (text.starts_with("v2:")) {
    text.remove_prefix(3);
  }
  const std::string_view host = text.substr(0, text.find_first_of(":/"));
  const bool alone = std::ranges::count(text, ':') <= 1 && text.find(',') == std::string_view::npos;
  return alone && is_host_name(host) ? std::string(host) : "";
}

}  // namespace msgr::tool
