#include "test/msgr/sim/oracle/StateWatcher.h"

#include <algorithm>
#include <utility>

namespace msgr::sim {

void StateWatcher::observe(Life& life) {
  if (life.messenger == nullptr) {
    return;
  }
  bool any_in_standby = false;
  for (size_t index = 0; index < life.unended.size();) {
    Handle& handle = *life.unended[index];
    const ConnectionRef connection = handle.connection.lock();
    const ConnectionState state = connection ? connection->state() : ConnectionState::closed;
    if (connection && state != handle.history.state) {
      check_change(handle, *connection);
    }
    if (life.has_rpc && connection && life.limits.send_budget_is_set) {
      handle.history.had_queue = connection->stats().send_queue_bytes > 0;
    }
    any_in_standby |= state == ConnectionState::standby;
    if (state == ConnectionState::closed) {
      life.unended.erase(life.unended.begin() + static_cast<ptrdiff_t>(index));
    } else {
      ++index;
    }
  }
  // Each session took a dial, so a higher limit cannot have been reached.
  if (any_in_standby && life.limits.standby_sessions < network_.dials().size()) {
    check_crowding(life);
  }
}

void StateWatcher::check_crowding(Life& life) {
  // One that is marked down keeps its place in standby until its worker has closed it.
  const auto standing_by = std::ranges::count_if(life.messenger->connections(),
                                                 [](const ConnectionRef& each) {
                                                   return each->state() == ConnectionState::standby;
                                                 }) +
                           std::ranges::count_if(ledger_.handles, [&](const Handle& each) {
                             return each.life == &life && each.closes_pending > 0;
                           });
  if (std::cmp_greater(standing_by, life.limits.standby_sessions)) {
    for (Handle* handle : life.unended) {
      handle->history.crowded |= handle->history.state == ConnectionState::standby;
    }
  }
}

void StateWatcher::became_ready(Handle& handle) {
  const ConnectionRef connection = handle.connection.lock();
  const ConnectionInfo info = connection->info();
  History& history = handle.history;
  history.state = ConnectionState::ready;
  history.since = simulation_.now();
  history.socket = network_.find(*handle.life->process, info.local_socket, info.peer_socket);
  history.faults = connection->stats().counters.faults;
  history.crowded = false;
  ++handle.sockets;

  const auto reached =
      std::ranges::find(ledger_.lives, history.socket->peer().process(), &Life::process);
  if (handle.peer && reached != ledger_.lives.end() && reached->node != handle.peer) {
    simulation_.fail("misdelivered: {} is for node {}, but has a session with {}", handle.name(),
                     *handle.peer, reached->process->name());
  }
}

void StateWatcher::check_change(Handle& handle, const Connection& connection) {
  History& history = handle.history;
  const ConnectionState state = connection.state();
  const Error reason = connection.last_error();
  if (state == ConnectionState::ready) {
    return;  // It was marked down on the way, so became_ready() is not called.
  }
  if (handle.peer && state == ConnectionState::closed) {
    const bool asked_for = handle.dropped && reason.code() == Errc::closed;
    if (!asked_for && !reset_has_cause(scene_of(handle), reason) &&
        !may_have_made_way(handle, reason)) {
      simulation_.fail("reset: {} was {}, and had no cause to end with: {}", handle.name(),
                       to_string(history.state), reason.message());
    }
  } else if (handle.peer && history.state == ConnectionState::ready &&
             reason.code() == Errc::timed_out &&
             connection.stats().counters.faults > history.faults && !history.socket->garbled() &&
             !timeout_is_true(scene_of(handle), reason)) {
    simulation_.fail("false timeout: {} gave up its socket with: {}", handle.name(),
                     reason.message());
  }
  history.state = state;
  history.since = simulation_.now();
}

/// Nobody sees an Rpc wait for room. So it is assumed for now, and Debts.h demands the report of
/// room that must follow.
bool StateWatcher::may_have_made_way(Handle& handle, const Error& reason) const {
  Scene scene = scene_of(handle);
  scene.send_room_awaited_at = scene.now;
  if (handle.life->has_rpc && reset_has_cause(scene, reason)) {
    handle.made_way_at = scene.now;
  }
  return handle.made_way_at.has_value();
}

Scene StateWatcher::scene_of(const Handle& handle) const {
  const Life& life = *handle.life;
  Scene scene{simulation_.now(), life.limits, handle.history, handle.policy.lossy};
  const Host peer_host =
      std::ranges::find(ledger_.lives, handle.peer, &Life::node)->process->host();
  for (const SocketEnd* end : network_.ends_of(*life.process)) {
    if (end->peer().host() == peer_host) {
      scene.sockets.push_back(end);
    }
  }
  const SocketEnd* socket = handle.history.socket;
  for (const Handle& other : ledger_.handles) {
    scene.peer_has_let_go |=
        socket != nullptr && other.history.socket == &socket->peer() && !other.alive();
    if (other.life == &life && &other != &handle) {
      scene.send_room_awaited_at =
          std::max(scene.send_room_awaited_at, other.owed_room ? scene.now : other.told_of_room_at);
    }
  }
  for (const ConnectionRef& other : life.messenger->connections()) {
    const std::string obstacle = other->stats().waiting_for;
    scene.others_await_receive_room |=
        obstacle == "ms_receive_budget_bytes" || obstacle.starts_with("throttle_");
  }
  return scene;
}

}  // namespace msgr::sim
