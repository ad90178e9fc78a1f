#pragma once

#include <optional>
#include <string>

#include "msg/Connection.h"
#include "msg/auth/AuthName.h"
#include "msg/auth/Methods.h"

namespace msgr {

/// Who the two ends of a session are, whichever of them dialled. The connection's worker owns it.
struct SessionParties {
  /// A session belongs to the name that made it, whatever address or cookies another claims. Until
  /// it is made, only the `type` that the application named is known.
  Error check_peer(const ConnectionInfo& peer, EntityType type) const {
    if (!peer_name && type != EntityType::any && type != peer.peer_name.type) {
      return {Errc::wrong_peer, "that address is being dialled as one of type " + to_string(type)};
    }
    if (peer_name && !may_be(peer)) {
      return {Errc::permission_denied, "the session at this address belongs to another name"};
    }
    return {};
  }

  /// Whoever dials with cephx learns only the type of its peer, as a name such as `osd.`.
  static bool covers(std::string_view type_only, std::string_view name) {
    return type_only != kMonitorsName && type_only.find('.') + 1 == type_only.size() &&
           name.starts_with(type_only);
  }

  bool may_be(const ConnectionInfo& peer) const {
    const std::string known = peer_name.value_or("");
    return peer_name == peer.authenticated_name ||
           (by_cephx && covers(known, peer.authenticated_name)) ||
           ((by_cephx || shares_rotating_keys) && peer.auth_method == kCephxName &&
            covers(peer.authenticated_name, known));
  }

  /// After check_peer() has passed. The more exact name stays.
  void set_peer(const ConnectionInfo& peer) {
    if (!peer_name || peer.authenticated_name.size() >= peer_name->size()) {
      peer_name = peer.authenticated_name;
      by_cephx = peer.auth_method == kCephxName;
    }
  }

  /// The name that the peer proved, once the session has been made.
  std::optional<std::string> peer_name;
  /// The monitors have vouched for that name, so our keyring says nothing about it.
  bool by_cephx = false;
  /// We accept tickets, and the peer is of our type. Whoever can read a ticket of ours could then
  /// also make one in the peer's name, so its type is proof enough.
  bool shares_rotating_keys = false;
  /// False if that name was not in our keyring even then, so that its absence means nothing.
  bool peer_had_key = false;
  /// As the peer has been told them.
  AddressList own_addresses;
};

}  // namespace msgr
