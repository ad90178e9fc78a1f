#include "msg/async/address/Interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <climits>
#include <cstddef>
#include <memory>
#include <span>

#include "msg/config/Values.h"
#include "msg/internal/AddressScope.h"

namespace msgr {
namespace {

std::span<const uint8_t> ip_bytes(const SocketAddress& address) {
  const auto* native = reinterpret_cast<const uint8_t*>(address.native());
  if (address.family() == AF_INET) {
    return {native + offsetof(sockaddr_in, sin_addr), sizeof(in_addr)};
  }
  return {native + offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr)};
}

}  // namespace

std::vector<SocketAddress> interface_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    return {};
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<SocketAddress> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* native = entry->ifa_addr;
    if (native != nullptr && (entry->ifa_flags & IFF_UP) != 0 &&
        (native->sa_family == AF_INET || native->sa_family == AF_INET6)) {
      addresses.push_back(SocketAddress::from_native(native, sizeof(sockaddr_in6)));
    }
  }
  return addresses;
}

bool belongs_to_host(const SocketAddress& address, const std::vector<SocketAddress>& interfaces) {
  return scope_of(destination_of(address)) == AddressScope::loopback ||
         std::ranges::any_of(interfaces, [&](const auto& own) { return same_ip(own, address); });
}

std::optional<Subnet> Subnet::parse(std::string_view text) {
  const size_t slash = text.find('/');
  const Result<SocketAddress> base = SocketAddress::parse(text.substr(0, slash));
  if (!base || base->port() != 0 || slash == std::string_view::npos) {
    return std::nullopt;
  }
  const std::optional<uint64_t> bits = read_integer(text.substr(slash + 1));
  if (!bits || *bits > ip_bytes(*base).size() * CHAR_BIT) {
    return std::nullopt;
  }
  Subnet subnet;
  subnet.base_ = *base;
  subnet.prefix_bits_ = *bits;
  return subnet;
}

bool Subnet::contains(const SocketAddress& address) const {
  if (address.family() != base_.family() ||
      (!is_global(address) && scope_of(address) != scope_of(base_))) {
    return false;
  }
  for (size_t bit = 0; bit < prefix_bits_; ++bit) {
    const unsigned differing = ip_bytes(address)[bit / CHAR_BIT] ^ ip_bytes(base_)[bit / CHAR_BIT];
    if ((differing & (0x80U >> bit % CHAR_BIT)) != 0) {
      return false;
    }
  }
  return true;
}

}  // namespace msgr
