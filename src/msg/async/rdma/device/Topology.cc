#include "msg/async/rdma/device/Topology.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

namespace msgr::rdma {
namespace {

// An IPoIB link address is 4 bytes of flags and queue pair, and then a GID (RFC 4391).
constexpr size_t kIpoibAddressBytes = 20;
constexpr size_t kGuidBytes = 8;
constexpr size_t kBroadcastKeyOffset = 8;
constexpr size_t kMacBytes = 6;

bool is_ipv4_loopback(const Gid& ip) {
  constexpr std::array<uint8_t, 13> kPrefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127};
  return std::ranges::equal(kPrefix, std::span(ip).first(kPrefix.size()));
}

}  // namespace

std::optional<uint16_t> Interface::ipoib_partition(const Gid& port_gid) const {
  // Only the GUID is compared, since a subnet manager may change the prefix.
  if (link_address.size() != kIpoibAddressBytes || broadcast.size() != kIpoibAddressBytes ||
      !std::ranges::equal(std::span(link_address).last(kGuidBytes),
                          std::span(port_gid).last(kGuidBytes))) {
    return std::nullopt;
  }
  return static_cast<uint16_t>(broadcast[kBroadcastKeyOffset] << 8U |
                               broadcast[kBroadcastKeyOffset + 1]);
}

bool Interface::has_mac_of(const Gid& port_gid) const {
  return std::ranges::equal(link_address, std::span(port_gid).first(kMacBytes));
}

bool Interfaces::rests_on(const Interface& upper, unsigned index) const {
  // The list is not read at one instant, so it may hold a cycle.
  std::vector<const Interface*> reached = {&upper};
  for (size_t next = 0; next < reached.size(); ++next) {
    const Interface& above = *reached[next];
    if (above.index == index) {
      return true;
    }
    for (const Interface& below : all) {
      if ((below.index == above.lower || below.master == above.index) &&
          std::ranges::find(reached, &below) == reached.end()) {
        reached.push_back(&below);
      }
    }
  }
  return false;
}

bool Interfaces::has_ip(const Gid& ip) const {
  return is_ipv4_loopback(ip) || std::ranges::any_of(all, [&](const Interface& interface) {
           return std::ranges::find(interface.ips, ip) != interface.ips.end();
         });
}

Gid to_gid(const SocketAddress& address) {
  Gid gid{};
  if (address.family() == AF_INET6) {
    std::memcpy(gid.data(), &reinterpret_cast<const sockaddr_in6*>(address.native())->sin6_addr,
                16);
  } else {
    gid[10] = gid[11] = 0xff;
    std::memcpy(&gid[12], &reinterpret_cast<const sockaddr_in*>(address.native())->sin_addr, 4);
  }
  return gid;
}

std::string gid_text(const Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const std::string_view whole = inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
  const bool mapped = whole.starts_with("::ffff:") && whole.find('.') != std::string_view::npos;
  return std::string(whole.substr(mapped ? 7 : 0));
}

}  // namespace msgr::rdma
