#pragma once

#include <mutex>
#include <optional>
#include <set>

#include "msg/internal/AddressScope.h"

namespace msgr {

/// The addresses by which peers know a messenger, and which of them each peer is told. A listener's
/// wildcard is filled only from its own sockets, and only with a global address. That address may
/// repeat on other hosts, so a peer there is told only our end of its own socket. Thread-safe.
class OwnAddresses {
 public:
  /// `bound` are the listening addresses, and `published` what peers dial. A dial of one of
  /// `aliases` is answered too.
  void set(AddressList bound, AddressList published, AddressList aliases = {});
  AddressList get() const;

  /// What to tell the peer of a socket that we dialled; never nothing. `seen` is our end as that
  /// peer reports it, or blank. `told` is what the same session has said before, if anything: the
  /// peer finds the session by it.
  AddressList introduce(const SocketEnds& ends, const SocketAddress& seen, const AddressList& told);
  /// What to tell a peer that dialled `target`, which is among them; or how `target` is not ours.
  Result<AddressList> answer_to(const Address& target, const SocketEnds& ends) const;
  /// A peer that dialled `target` has been authorised.
  void on_accepted(const Address& target, const SocketEnds& ends);

  /// Whether a dial of one of these from this host is known to reach this messenger.
  bool contains_any(const AddressList& addresses) const;
  /// A bound address from which `peer` can be dialled, with port 0.
  std::optional<SocketAddress> source(const SocketAddress& peer) const;

 private:
  struct View;

  void learn(const SocketAddress& host, bool on_one_host);
  AddressList as_seen_in(const View& view) const;

  mutable std::mutex mutex_;
  AddressList bound_;
  AddressList configured_;  // As published, before any host was learnt.
  AddressList published_;
  AddressList answered_;            // `configured_` and the aliases.
  std::set<int> settled_families_;  // Learnt over a socket to another host, and so for good.
  bool named_by_loopback_ = false;
};

}  // namespace msgr
