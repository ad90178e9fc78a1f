#include "test/msgr/sim/oracle/ResetCauses.h"

#include <algorithm>

namespace msgr::sim {
namespace {

Duration limit_in(const Config& config, std::string_view option) {
  const Duration limit = config.get_duration(option);
  return limit == Duration::zero() ? Duration::max() : limit;
}

bool names(const Error& reason, std::string_view option) {
  return reason.message().find(option) != std::string::npos;
}

bool has_been(const Scene& scene, ConnectionState state, Duration span = {}) {
  return scene.history.state == state && scene.now - scene.history.since >= span;
}

/// The peer's dial was taken over, but had ended meanwhile.
bool adopted_a_closed_socket(const Scene& scene) {
  return std::ranges::any_of(scene.sockets, [&](const SocketEnd* end) {
    return !end->dialler() && end != scene.history.socket && end->count(Tag::auth_signature) > 0 &&
           !end->open() && end->times().closed >= scene.history.since;
  });
}

/// Only a socket that its peer has given up may lose its place to a newer one. So two ends that
/// dial each other at once replace nothing.
bool was_superseded(const Scene& scene) {
  return has_been(scene, ConnectionState::ready) &&
         (!scene.history.socket->peer().open() || scene.peer_has_let_go);
}

bool lost_its_socket(const Scene& scene, const Error& reason) {
  if (reason.code() == Errc::connection_lost && adopted_a_closed_socket(scene)) {
    return true;
  }
  if (!has_been(scene, ConnectionState::ready)) {
    return false;
  }
  const SocketEnd& socket = *scene.history.socket;
  if (socket.garbled() || socket.peer().count(Tag::goodbye) > 0) {
    return true;
  }
  return reason.code() == Errc::timed_out
             ? timeout_is_true(scene, reason)
             : reason.code() == socket.error().code() || reason.code() == socket.ending().code();
}

/// Before there is a session, a garbled banner cannot be told from a peer that will never do.
bool first_dial_was_garbled(const Scene& scene) {
  return scene.history.socket == nullptr &&
         std::ranges::any_of(scene.sockets, [&](const SocketEnd* end) {
           return end->dialler() && end->garbled() && end->times().closed == scene.now;
         });
}

/// It held queued messages that were going nowhere, and meanwhile another connection waited for
/// room.
bool made_way(const Scene& scene) {
  const History& history = scene.history;
  if (scene.now - scene.send_room_awaited_at > scene.limits.send_stall ||
      (history.discarded_at != scene.now && !history.had_queue)) {
    return false;
  }
  if (!has_been(scene, ConnectionState::ready, scene.limits.send_stall)) {
    return has_been(scene, ConnectionState::standby, scene.limits.handshake);
  }
  const TimePoint progress =
      scene.lossy ? history.socket->times().message_written : history.acknowledged_at;
  return scene.now - progress >= scene.limits.send_stall;
}

}  // namespace

Limits::Limits(const Config& config)
    : handshake(limit_in(config, "ms_connection_ready_timeout")),
      heartbeat(limit_in(config, "ms_heartbeat_timeout")),
      idle(limit_in(config, "ms_connection_idle_timeout")),
      receive_stall(limit_in(config, "ms_receive_stall_timeout")),
      send_stall(limit_in(config, "ms_send_stall_timeout")),
      standby(limit_in(config, "ms_standby_timeout")),
      standby_sessions(config.get_uint("ms_max_standby_sessions")),
      send_budget_is_set(config.is_set("ms_total_send_queue_bytes")) {}

History History::from_first_sight(ConnectionState state, TimePoint now) {
  // A session whose first socket closed at once reaches standby without a callback.
  return state == ConnectionState::standby || state == ConnectionState::closed
             ? History{.state = ConnectionState::standby, .crowded = true}
             : History{.since = now};
}

bool timeout_is_true(const Scene& scene, const Error& reason) {
  const SocketEnd& socket = *scene.history.socket;
  const Duration silence = scene.now - socket.times().read;
  if (names(reason, "ms_heartbeat_timeout")) {
    return silence >= scene.limits.heartbeat;
  }
  if (names(reason, "ms_connection_idle_timeout")) {
    return scene.now - std::max({scene.history.since, socket.times().message_read,
                                 socket.times().message_written}) >=
           scene.limits.idle;
  }
  return names(reason, "ms_receive_stall_timeout") && socket.in_frame() &&
         has_been(scene, ConnectionState::ready, scene.limits.receive_stall) &&
         (silence >= scene.limits.receive_stall || scene.others_await_receive_room);
}

bool reset_has_cause(const Scene& scene, const Error& reason) {
  const History& history = scene.history;
  const Errc code = reason.code();
  if (names(reason, "ms_standby_timeout")) {
    return code == Errc::timed_out &&
           has_been(scene, ConnectionState::standby, scene.limits.standby);
  }
  if (names(reason, "ms_max_standby_sessions")) {
    return code == Errc::over_limit && has_been(scene, ConnectionState::standby) && history.crowded;
  }
  if (names(reason, "deadline")) {
    return code == Errc::timed_out &&
           has_been(scene, ConnectionState::connecting, history.deadline);
  }
  if (code == Errc::replaced) {
    return scene.lossy && was_superseded(scene);
  }
  if (code == Errc::over_limit && made_way(scene)) {
    return true;
  }
  if (history.disposable && history.state != ConnectionState::ready) {
    return true;
  }
  return first_dial_was_garbled(scene) ||
         ((scene.lossy || history.disposable) && lost_its_socket(scene, reason));
}

}  // namespace msgr::sim
