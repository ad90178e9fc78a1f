#include "msg/async/address/OwnAddresses.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "msg/async/address/PeerAddresses.h"

namespace msgr {
namespace {

/// The parts in which `target` is not `own`. A wildcard stands for any IP address of its family.
std::vector<std::string_view> differences(const Address& own, const Address& target) {
  std::vector<std::string_view> parts;
  if (own.kind != target.kind) {
    parts.emplace_back("protocol");
  }
  if (own.socket.is_wildcard() ? own.socket.family() != unmapped(target.socket).family()
                               : !same_ip(own.socket, target.socket)) {
    parts.emplace_back("IP address");
  }
  if (own.socket.port() != target.socket.port()) {
    parts.emplace_back("port");
  }
  if (own.nonce != target.nonce) {
    parts.emplace_back("nonce");
  }
  return parts;
}

Error wrong_target(const Address& target, const Address& nearest) {
  const std::vector<std::string_view> parts = differences(nearest, target);
  const bool forwarded = !differences({nearest.socket}, {target.socket}).empty();
  return {Errc::wrong_peer,
          fmt::format("{} was dialled, but the address here is {}: the {} {}{}", target.to_string(),
                      nearest.to_string(), fmt::join(parts, " and the "),
                      parts.size() == 1 ? "differs" : "differ",
                      forwarded ? "; behind a forwarded port, set public_addr" : "")};
}

/// Whether NAT or a proxy lies between our end of a socket and what the peer takes for it.
bool is_translated(const SocketAddress& local, const SocketAddress& outside) {
  return !local.is_wildcard() && !same_ip(local, destination_of(outside));
}

void add_once(AddressList& addresses, const Address& address) {
  if (std::ranges::find(addresses, address) == addresses.end()) {
    addresses.push_back(address);
  }
}

}  // namespace

/// This host, from the other end of one socket.
struct OwnAddresses::PeerView {
  SocketAddress host;  ///< The IP address that reaches it from there.
  bool translated = false;
  bool on_one_host = false;

  bool understands(const SocketAddress& address) const {
    return is_global(address) || on_one_host ||
           (scope_of(address) == AddressScope::link_local && same_ip(address, host));
  }
  SocketAddress spell(const SocketAddress& address) const {
    return on_one_host ? address : without_interface(address);
  }
};

void OwnAddresses::set(AddressList bound, AddressList published, AddressList aliases) {
  const std::lock_guard lock(mutex_);
  bound_ = std::move(bound);
  configured_ = published;
  answered_ = std::move(aliases);
  answered_.insert(answered_.begin(), published.begin(), published.end());
  published_ = std::move(published);
  settled_families_.clear();
}

AddressList OwnAddresses::get() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

void OwnAddresses::learn(const SocketAddress& host, bool on_one_host) {
  if (bound_.empty()) {
    // Nobody dials this address, so any will do until there is a global one.
    SocketAddress& own = published_.front().socket;
    if (own.is_wildcard() || (!is_global(own) && is_global(host))) {
      own = host.with_port(0);
    }
    return;
  }
  if (!is_global(host) || settled_families_.contains(host.family())) {
    return;
  }
  // A socket within this host does not show that others reach the address, so it only fills a gap.
  if (!on_one_host) {
    settled_families_.insert(host.family());
  }
  for (size_t i = 0; i < published_.size(); ++i) {
    SocketAddress& own = published_[i].socket;
    if (configured_[i].socket.is_wildcard() && own.family() == host.family() &&
        (own.is_wildcard() || !on_one_host)) {
      own = host.with_port(own.port());
    }
  }
}

AddressList OwnAddresses::as_seen_in(const PeerView& view) const {
  AddressList addresses;
  for (size_t i = 0; i < published_.size(); ++i) {
    const Address& own = published_[i];
    const bool any_host = configured_[i].socket.is_wildcard();
    // What was learnt may be another host's too: a container bridge's, or one behind a NAT.
    if (!own.socket.is_wildcard() && (!any_host || view.on_one_host) &&
        view.understands(own.socket)) {
      add_once(addresses, {view.spell(own.socket), own.nonce, own.kind});
    }
    if (any_host && own.socket.family() == view.host.family()) {
      add_once(addresses, {view.host.with_port(own.socket.port()), own.nonce, own.kind});
    }
    // Or a neighbour that dials loopback would make a second session, which ends the first.
    if (any_host && view.on_one_host && own.socket.family() == view.host.family()) {
      add_once(addresses, {destination_of(configured_[i].socket), own.nonce, own.kind});
    }
  }
  return addresses;
}

AddressList OwnAddresses::introduce(const SocketEnds& ends, const SocketAddress& seen,
                                    const AddressList& told) {
  const SocketAddress local = unmapped(ends.local);
  PeerView view;
  view.translated = is_global(seen) && is_translated(local, seen);
  view.on_one_host = !view.translated && ends.on_one_host();
  view.host = view.spell(is_global(seen) ? unmapped(seen) : local);

  AddressList addresses = told;
  std::erase_if(addresses, [&](const Address& own) { return !view.understands(own.socket); });
  if (!addresses.empty()) {
    return addresses;
  }

  const std::lock_guard lock(mutex_);
  if (bound_.empty()) {
    learn(view.spell(local), view.on_one_host);
    const Address& own = published_.front();
    if (view.translated) {
      return {undiallable_name(own, view.host)};
    }
    // A daemon on this host that has known us by loopback must recognise us when we return.
    const bool by_loopback = scope_of(view.host) == AddressScope::loopback;
    named_by_loopback_ |= by_loopback && !is_global(own.socket);
    const bool global = is_global(own.socket) && !(by_loopback && named_by_loopback_);
    return {global ? own : undiallable_name(own, view.host)};
  }
  if (!view.translated) {
    learn(local, view.on_one_host);
  }
  addresses = as_seen_in(view);
  if (addresses.empty()) {
    // We listen only on loopback, or only in the other family.
    const Address& own = configured_.front();
    addresses = {view.on_one_host ? Address{destination_of(own.socket), own.nonce, own.kind}
                                  : undiallable_name(own, view.host)};
  }
  return addresses;
}

Result<AddressList> OwnAddresses::answer_to(const Address& target, const SocketEnds& ends) const {
  const std::lock_guard lock(mutex_);
  const Address& nearest = *std::ranges::min_element(
      answered_, {}, [&](const Address& own) { return differences(own, target).size(); });
  if (!differences(nearest, target).empty()) {
    return wrong_target(target, nearest);
  }
  PeerView view;
  view.translated = is_translated(ends.local, target.socket);
  if (view.translated && std::ranges::find(configured_, nearest) == configured_.end()) {
    return AddressList{target};  // An alias outside a NAT, where our other addresses do not hold.
  }
  if (!view.translated) {  // Otherwise only the port that was dialled is known to lead here.
    view.host = unmapped(target.socket);
    view.on_one_host = ends.on_one_host();
  }
  AddressList addresses = as_seen_in(view);
  add_once(addresses, target);
  return addresses;
}

void OwnAddresses::on_accepted(const Address& target, const SocketEnds& ends) {
  if (!is_translated(ends.local, target.socket)) {
    const std::lock_guard lock(mutex_);
    learn(unmapped(ends.local), ends.on_one_host());
  }
}

bool OwnAddresses::contains_any(const AddressList& addresses) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(addresses, [this](const Address& given) {
    const bool this_host = scope_of(destination_of(given.socket)) == AddressScope::loopback;
    const auto matches = [&](const Address& own) { return differences(own, given).empty(); };
    const Address plain{unmapped(given.socket), given.nonce, given.kind};
    return std::ranges::find(published_, plain) != published_.end() ||
           (this_host && std::ranges::any_of(configured_, matches));
  });
}

std::optional<SocketAddress> OwnAddresses::source(const SocketAddress& peer) const {
  const std::lock_guard lock(mutex_);
  for (const Address& address : bound_) {
    if (address.socket.family() == peer.family() &&
        (is_global(address.socket) || scope_of(address.socket) == scope_of(destination_of(peer)))) {
      return address.socket.with_port(0);
    }
  }
  return std::nullopt;
}

}  // namespace msgr
