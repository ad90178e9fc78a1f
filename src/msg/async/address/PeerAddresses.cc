#include "msg/async/address/PeerAddresses.h"

#include <algorithm>
#include <optional>

#include "msg/async/protocol/Crc32c.h"

namespace msgr {
namespace {

std::optional<Address> as_meant_here(Address claimed, const SocketEnds& ends) {
  const AddressScope scope = scope_of(claimed.socket);
  if (scope == AddressScope::link_local && same_ip(claimed.socket, ends.peer)) {
    claimed.socket = ends.peer.with_port(claimed.socket.port());  // With our interface's number.
    return claimed;
  }
  if (scope == AddressScope::global || (scope != AddressScope::wildcard && ends.on_one_host())) {
    return claimed;
  }
  return std::nullopt;
}

}  // namespace

AddressList addresses_of_dialler(const AddressList& claimed, const SocketEnds& ends) {
  AddressList held;
  for (const Address& address : claimed) {
    if (const std::optional<Address> meant = as_meant_here(address, ends)) {
      held.push_back(*meant);
    } else if (scope_of(address.socket) == AddressScope::wildcard &&
               unmapped(address.socket).family() == unmapped(ends.peer).family()) {
      // It listens on every address of that family, and the socket shows one of them.
      held.push_back({ends.peer.with_port(address.socket.port()), address.nonce, address.kind});
    }
  }
  if (held.empty()) {
    held.push_back(undiallable_name(claimed.front(), ends.peer));
  }
  return held;
}

AddressList addresses_of_acceptor(const AddressList& claimed, const Address& target,
                                  const SocketEnds& ends) {
  AddressList held;
  for (const Address& address : claimed) {
    const std::optional<Address> meant = address == target ? target : as_meant_here(address, ends);
    if (meant && std::ranges::find(held, *meant) == held.end()) {
      held.push_back(*meant);
    }
  }
  return held;
}

AddressList addresses_to_dial(AddressList given) {
  for (Address& address : given) {
    if (address.kind == Address::Kind::any && address.socket.port() != 0) {
      address.kind = Address::Kind::v2;
    }
  }
  if (std::ranges::any_of(given, is_global, &Address::socket)) {
    std::erase_if(given, [](const Address& address) { return !is_global(address.socket); });
  }
  return given;
}

Address undiallable_name(const Address& address, const SocketAddress& host) {
  // With no port, the nonce alone must tell apart the listeners of one host.
  const uint32_t nonce =
      address.socket.port() == 0
          ? address.nonce
          : protocol::crc32c(address.nonce,
                             {reinterpret_cast<const std::byte*>(address.socket.native()),
                              address.socket.native_length()});
  return {host.with_port(0), nonce, Address::Kind::any};
}

}  // namespace msgr
