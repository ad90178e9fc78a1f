#include "msg/async/OwnAddresses.h"

#include <algorithm>

namespace msgr {

void OwnAddresses::set(AddressList bound, AddressList published) {
  const std::lock_guard lock(mutex_);
  bound_ = std::move(bound);
  configured_ = published;
  published_ = std::move(published);
}

AddressList OwnAddresses::get() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

void OwnAddresses::fill_hosts(const SocketAddress& seen) {
  for (Address& address : published_) {
    const int family = address.socket.family();
    if (address.socket.is_wildcard() && (family == seen.family() || family == AF_UNSPEC)) {
      address.socket = seen.with_port(address.socket.port());
    }
  }
}

AddressList OwnAddresses::learn(const SocketAddress& seen) {
  const std::lock_guard lock(mutex_);
  fill_hosts(seen);
  return published_;
}

std::optional<AddressList> OwnAddresses::answer_to(const Address& target) {
  const std::lock_guard lock(mutex_);
  const bool meant = std::ranges::any_of(configured_, [&](const Address& own) {
    return own == target ||
           (own.socket.is_wildcard() && own.kind == target.kind && own.nonce == target.nonce &&
            own.socket.family() == target.socket.family() &&
            own.socket.port() == target.socket.port());
  });
  if (!meant) {
    return std::nullopt;
  }
  fill_hosts(target.socket);
  AddressList addresses = published_;
  if (std::ranges::find(addresses, target) == addresses.end()) {
    addresses.push_back(target);
  }
  return addresses;
}

bool OwnAddresses::contains_any(const AddressList& addresses) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::find_first_of(published_, addresses) != published_.end();
}

std::optional<SocketAddress> OwnAddresses::source(int family) const {
  const std::lock_guard lock(mutex_);
  for (const Address& address : bound_) {
    if (address.socket.family() == family && !address.socket.is_wildcard()) {
      return address.socket.with_port(0);
    }
  }
  return std::nullopt;
}

}  // namespace msgr
