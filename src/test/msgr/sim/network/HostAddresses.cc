#include "test/msgr/sim/network/HostAddresses.h"

namespace msgr::sim {
namespace {

constexpr uint32_t kFirstHostIp = 0xc0000201;
constexpr in6_addr kHostPrefix{{{0x20, 0x01, 0x0d, 0xb8}}};

SocketAddress from_ipv4(uint32_t ip, uint16_t port) {
  sockaddr_in native{};
  native.sin_family = AF_INET;
  native.sin_port = htons(port);
  native.sin_addr.s_addr = htonl(ip);
  return SocketAddress::from_native(reinterpret_cast<const sockaddr*>(&native), sizeof native);
}

SocketAddress from_ipv6(const in6_addr& ip, uint16_t port) {
  sockaddr_in6 native{};
  native.sin6_family = AF_INET6;
  native.sin6_port = htons(port);
  native.sin6_addr = ip;
  return SocketAddress::from_native(reinterpret_cast<const sockaddr*>(&native), sizeof native);
}

}  // namespace

SocketAddress host_address(Host host, uint16_t port, int family) {
  in6_addr ipv6 = kHostPrefix;
  ipv6.s6_addr[15] = static_cast<uint8_t>(host + 1);
  return family == AF_INET ? from_ipv4(kFirstHostIp + host, port) : from_ipv6(ipv6, port);
}

SocketAddress loopback_address(uint16_t port, int family) {
  return family == AF_INET ? from_ipv4(INADDR_LOOPBACK, port) : from_ipv6(in6addr_loopback, port);
}

SocketAddress wildcard_address(uint16_t port, int family) {
  return family == AF_INET ? from_ipv4(INADDR_ANY, port) : from_ipv6(in6addr_any, port);
}

bool is_host_local(const SocketAddress& address) {
  return address.is_wildcard() || address == loopback_address(address.port(), address.family());
}

Host host_reached(Host from, const SocketAddress& target) {
  if (is_host_local(target)) {
    return from;
  }
  return target.family() == AF_INET
             ? ntohl(reinterpret_cast<const sockaddr_in*>(target.native())->sin_addr.s_addr) -
                   kFirstHostIp
             : reinterpret_cast<const sockaddr_in6*>(target.native())->sin6_addr.s6_addr[15] - 1U;
}

}  // namespace msgr::sim
