#pragma once

// Whether the reason that a messenger gives for a fault or a reset is true.

#include <vector>

#include "msg/Config.h"
#include "msg/Connection.h"
#include "test/msgr/sim/network/SocketEnd.h"

namespace msgr::sim {

/// The options by which a messenger may end a socket or a session. Duration::max() means never.
struct Limits {
  explicit Limits(const Config& config);

  Duration handshake;
  Duration heartbeat;
  Duration idle;
  Duration receive_stall;
  Duration send_stall;
  Duration standby;
  uint64_t standby_sessions;
  bool send_budget_is_set;
};

/// What has been seen of one connection.
struct History {
  static History from_first_sight(ConnectionState state, TimePoint now);

  ConnectionState state = ConnectionState::connecting;
  TimePoint since{};                  ///< The epoch if it was in that state at first sight.
  const SocketEnd* socket = nullptr;  ///< The latest that it was ready on.
  uint64_t faults = 0;                ///< Its counter, when it entered that state.
  bool crowded = false;  ///< Since it was ready, it has been one of too many sessions in standby.
  bool disposable = false;
  Duration deadline = Duration::max();
  TimePoint acknowledged_at{};
  TimePoint discarded_at{};
  /// After the latest task. Kept only beside an Rpc, whose messages have no outcomes to be seen.
  bool had_queue = false;
};

/// A connection and what is around it, at the moment when it leaves `history.state`.
struct Scene {
  TimePoint now;
  const Limits& limits;
  const History& history;
  bool lossy;
  /// All that its process has had with the peer's host.
  std::vector<const SocketEnd*> sockets{};
  bool peer_has_let_go = false;  ///< The connection at the other end of its socket has ended.
  /// When another connection last waited for send room, or the epoch if none ever has.
  TimePoint send_room_awaited_at{};
  bool others_await_receive_room = false;
};

/// Whether a ready connection's socket has really run into the timeout that `reason` names.
bool timeout_is_true(const Scene& scene, const Error& reason);
/// Whether what `reason` names has happened, and may end a connection of this kind.
bool reset_has_cause(const Scene& scene, const Error& reason);

}  // namespace msgr::sim
