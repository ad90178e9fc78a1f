#include "msg/internal/AddressScope.h"

#include <cstring>

namespace msgr {
namespace {

template <typename Native>
Native native_as(const SocketAddress& address) {
  Native native{};
  std::memcpy(&native, address.native(), sizeof native);
  return native;
}

template <typename Native>
SocketAddress socket_address_of(const Native& native) {
  return SocketAddress::from_native(reinterpret_cast<const sockaddr*>(&native), sizeof native);
}

}  // namespace

AddressScope scope_of(const SocketAddress& address) {
  const SocketAddress plain = unmapped(address);
  if (plain.is_wildcard()) {
    return AddressScope::wildcard;
  }
  if (plain.family() == AF_INET) {
    const uint32_t ip = ntohl(native_as<sockaddr_in>(plain).sin_addr.s_addr);
    return ip >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ? AddressScope::loopback : AddressScope::global;
  }
  const in6_addr ip = native_as<sockaddr_in6>(plain).sin6_addr;
  if (IN6_IS_ADDR_LOOPBACK(&ip)) {
    return AddressScope::loopback;
  }
  return IN6_IS_ADDR_LINKLOCAL(&ip) ? AddressScope::link_local : AddressScope::global;
}

SocketAddress unmapped(const SocketAddress& address) {
  const auto v6 = native_as<sockaddr_in6>(address);
  if (address.family() != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)) {
    return address;
  }
  sockaddr_in v4{};
  v4.sin_family = AF_INET;
  v4.sin_port = v6.sin6_port;
  v4.sin_addr.s_addr = v6.sin6_addr.s6_addr32[3];
  return socket_address_of(v4);
}

SocketAddress without_interface(const SocketAddress& address) {
  if (address.family() != AF_INET6) {
    return address;
  }
  auto v6 = native_as<sockaddr_in6>(address);
  v6.sin6_scope_id = v6.sin6_flowinfo = 0;
  return socket_address_of(v6);
}

SocketAddress destination_of(const SocketAddress& address) {
  const SocketAddress plain = unmapped(address);
  if (plain.family() == AF_UNSPEC || !plain.is_wildcard()) {
    return plain;
  }
  return SocketAddress::parse(plain.family() == AF_INET ? "127.0.0.1" : "::1")
      ->with_port(plain.port());
}

bool same_ip(const SocketAddress& one, const SocketAddress& other) {
  return without_interface(unmapped(one)).with_port(0) ==
         without_interface(unmapped(other)).with_port(0);
}

bool SocketEnds::on_one_host() const {
  const AddressScope scope = scope_of(peer);
  return scope == AddressScope::wildcard || scope == AddressScope::loopback || same_ip(local, peer);
}

}  // namespace msgr
