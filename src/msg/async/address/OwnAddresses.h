#pragma once

#include <mutex>
#include <optional>
#include <set>

#include "msg/internal/AddressScope.h"

namespace msgr {

/// A messenger's own addresses, and which of them each peer is told. A listener on a wildcard
/// learns its IP address only from its own sockets, and only if that address is global. Other hosts
/// may have the same one (a container bridge's, say), so a peer on another host is told only the
/// address of our end of its own socket. Thread-safe.
class OwnAddresses {
 public:
  /// `bound` are the listening addresses, and `published` what peers dial. A dial of one of
  /// `aliases` is answered too.
  void set(AddressList bound, AddressList published, AddressList aliases = {});
  AddressList get() const;

  /// The addresses, at least one, to tell the peer of a socket that we dialled. `seen` is our end
  /// as that peer reports it, or blank. `told` is what this session told it on an earlier socket,
  /// if anything; it is repeated because the peer finds the session by it.
  AddressList introduce(const SocketEnds& ends, const SocketAddress& seen, const AddressList& told);
  /// The addresses to tell a peer that dialled `target`, including `target` itself. If that is not
  /// our address, the error says which parts differ.
  Result<AddressList> answer_to(const Address& target, const SocketEnds& ends) const;
  /// A peer that dialled `target` has been authorised.
  void on_accepted(const Address& target, const SocketEnds& ends);

  /// Whether a dial of one of these from this host is known to reach this messenger.
  bool contains_any(const AddressList& addresses) const;
  /// A bound address from which `peer` can be dialled, with port 0.
  std::optional<SocketAddress> source(const SocketAddress& peer) const;

 private:
  struct PeerView;

  void learn(const SocketAddress& host, bool on_one_host);
  AddressList as_seen_in(const PeerView& view) const;

  mutable std::mutex mutex_;
  AddressList bound_;
  AddressList configured_;  // As published, before any host was learnt.
  AddressList published_;
  AddressList answered_;            // `configured_` and the aliases.
  std::set<int> settled_families_;  // Learnt over a socket to another host, and so for good.
  bool named_by_loopback_ = false;
};

}  // namespace msgr
