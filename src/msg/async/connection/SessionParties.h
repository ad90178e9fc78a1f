#pragma once

#include <optional>
#include <string>

#include "msg/Connection.h"

namespace msgr {

/// Who the two ends of a session are, whichever of them dialled. The connection's worker owns it.
struct SessionParties {
  /// A session belongs to the name that made it, whatever address or cookies another claims. Until
  /// it is made, only the `type` that the application named is known.
  Error check_peer(const ConnectionInfo& peer, EntityType type) const {
    if (!peer_name && type != EntityType::any && type != peer.peer_name.type) {
      return {Errc::wrong_peer, "that address is being dialled as one of type " + to_string(type)};
    }
    if (peer_name && *peer_name != peer.authenticated_name) {
      return {Errc::permission_denied, "the session at this address belongs to another name"};
    }
    return {};
  }

  /// The name that the peer proved, once the session has been made.
  std::optional<std::string> peer_name;
  /// False if that name was not in our keyring even then, so that its absence means nothing.
  bool peer_had_key = false;
  /// As the peer has been told them.
  AddressList own_addresses;
};

}  // namespace msgr
