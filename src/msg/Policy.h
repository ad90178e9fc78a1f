#pragma once

#include <cstdint>

namespace msgr {

/// Ceph's feature bits as release 16.2 offers them; a monitor turns away peers that lack some.
inline constexpr uint64_t kCephFeatures = 0x3f01cfbdfffdffff;

/// How connections with one type of peer behave. If the two ends disagree on `lossy`, the accepting
/// end's value applies to both. docs/guarantees.md states what each policy promises.
struct Policy {
  bool lossy = true;        ///< A fault ends the connection. If false, it reconnects and resends.
  bool server = false;      ///< Never dial; wait for the peer.
  bool standby = false;     ///< After a fault, reconnect only when there is something to send.
  bool resetcheck = false;  ///< When the peer restarts, discard what is queued for it.
  /// Remember accepted lossy connections by the peer's address. A new connection from that address
  /// then replaces the old one, and Messenger::mark_down() can find it.
  bool register_lossy_clients = true;

  uint64_t features_supported = kCephFeatures;
  /// Peers that dial without these bits are refused.
  uint64_t features_required = 0;

  /// Limits on the received messages that the application holds from all peers of this type
  /// together. At a limit, the messenger stops reading from those peers. 0 is no limit. A message
  /// larger than the byte limit is admitted when nothing else is held.
  uint64_t throttle_bytes = 0;
  uint64_t throttle_messages = 0;
  /// The same for each connection, so that one peer cannot take the whole throttle.
  uint64_t connection_throttle_bytes = 0;
  uint64_t connection_throttle_messages = 0;

  static constexpr Policy lossy_client() { return {}; }
  static constexpr Policy lossless_client() { return {.lossy = false, .resetcheck = true}; }
  static constexpr Policy lossless_peer() { return {.lossy = false, .standby = true}; }
  static constexpr Policy lossless_peer_reuse() {
    return {.lossy = false, .standby = true, .resetcheck = true};
  }
  static constexpr Policy stateless_server() {
    return {.server = true, .register_lossy_clients = false};
  }
  static constexpr Policy stateless_registered_server() { return {.server = true}; }
  static constexpr Policy stateful_server() {
    return {.lossy = false, .server = true, .standby = true, .resetcheck = true};
  }
};

}  // namespace msgr
