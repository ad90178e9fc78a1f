#include "tools/common/HostNames.h"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <memory>

namespace msgr::tool {
namespace {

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
  const Result<HostAddress> host = HostAddress::parse(text);
  if (!host) {
    return host.error();
  }
  Address address = host->address;
  if (!host->name.empty()) {
    const Result<SocketAddress> socket = look_up(host->name);
    if (!socket) {
      return socket.error();
    }
    address.socket = socket->with_port(address.socket.port());
  }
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

}  // namespace msgr::tool
