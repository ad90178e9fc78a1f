#include "test/msgr/sim/scenario/Siege.h"

#include <algorithm>

namespace msgr::sim {
namespace {

constexpr int kExchanges = 3;
/// The least that counts against ms_receive_budget_bytes, and all of the smallest such budget.
constexpr size_t kBudgetedBytes = (size_t{64} << 10U) + 1;
constexpr size_t kHugeBytes = size_t{500} << 10U;

std::string obstacles_of(SimNode& node) {
  std::string text;
  for (const ConnectionRef& connection : node.messenger().connections()) {
    if (const std::string obstacle = connection->stats().waiting_for; !obstacle.empty()) {
      text += fmt::format("; {} does not read from {}: {}", node.process().name(),
                          connection->info().peer_name.to_string(), obstacle);
    }
  }
  return text;
}

}  // namespace

void Siege::run() {
  SimNode& daemon = cluster_[0];
  SimNode& dialler = world_.other_than(daemon);
  dice_.trace("a siege of {} and {} begins", daemon.process().name(), dialler.process().name());
  const Weather& weather = network_.weather;
  huge_messages_ =
      weather.window_bytes > kHugeBytes && weather.bytes_per_second == 0 && dice_.one_in(3);
  deadline_ = dice_.now() + world_.patience();
  for (NodeId id = 1; id < cluster_.size(); ++id) {
    SimNode& rogue = cluster_[id];
    const bool linked = World::can_dial(rogue, dialler) || World::can_dial(dialler, rogue);
    if (&rogue != &dialler) {
      turn_against(rogue, linked && dice_.one_in(3) ? dialler : daemon);
    }
  }
  if (dice_.one_in(2)) {
    // So that the pair needs a handshake too.
    for (SocketEnd* end : network_.ends_of(dialler.process())) {
      if (end->open() && end->peer().process() == &daemon.process()) {
        end->cut();
      }
    }
    open_silent_sockets(daemon);
  }

  deadline_ = dice_.now() + world_.patience();
  for (int done = 0; done < kExchanges && dice_.failure().empty();) {
    if (exchange(dialler, daemon)) {
      ++done;
    } else if (dice_.now() < deadline_) {
      dice_.run_for(100ms);  // A connection may end for a cause, which the oracle checks.
    } else {
      dice_.fail("starved: {} and {} are healthy, but finished only {} of {} exchanges{}{}",
                 dialler.process().name(), daemon.process().name(), done, kExchanges,
                 obstacles_of(dialler), obstacles_of(daemon));
    }
  }
  for (SocketEnd* end : network_.ends_of(stranger_)) {
    end->close();
  }
}

void Siege::turn_against(SimNode& rogue, SimNode& victim) {
  const bool rogue_dials = World::can_dial(rogue, victim);
  SimNode& from = rogue_dials ? rogue : victim;
  SimNode& to = rogue_dials ? victim : rogue;
  const ConnectionRef dialled = world_.connect(from, to);
  const ConnectionRef accepted = deliver(from, dialled, {});
  if (!accepted) {
    return;
  }
  const ConnectionRef& at_rogue = rogue_dials ? dialled : accepted;
  const ConnectionRef& at_victim = rogue_dials ? accepted : dialled;

  // Whatever it does next, it does with a part of a message in the victim's memory.
  const bool trickles = rogue.host() != victim.host() && !rogue.spec().guest_on &&
                        rogue.spec().binding == Binding::own_address && dice_.one_in(2);
  if (trickles) {
    network_.slow_down(rogue.host(), victim.host(), 100);
  }
  if (huge_messages_) {
    world_.send(rogue, at_rogue, {.data_bytes = kHugeBytes});
  }
  world_.send_burst(rogue, at_rogue);
  dice_.run_for(dice_.up_to(trickles ? 3s : 2 * network_.weather.max_latency));

  switch (dice_.below(5)) {
    case 0:
      rogue.kill(world_.notice());
      break;
    case 1:
      dice_.trace("{} freezes", rogue.process().name());
      rogue.process().set_frozen(true);
      break;
    case 2:
      // As a server does with a client that does not read its replies. Not under a throttle for
      // the whole type, which would stay charged with what the application itself has put off.
      if (const Policy& policy = cluster_.oracle.find(at_victim)->policy;
          policy.throttle_bytes == 0 && policy.throttle_messages == 0) {
        victim.pause(at_victim);
      }
      rogue.pause(at_rogue);
      break;
    case 3:
      rogue.pause(at_rogue);
      break;
    default:
      break;
  }
  fill_send_queue(victim, at_victim);
}

/// In large messages and then in small ones, so that not even a small gap is left.
void Siege::fill_send_queue(SimNode& victim, const ConnectionRef& connection) {
  for (const size_t bytes : {world_.max_data_bytes(), world_.max_data_bytes() / 8, size_t{0}}) {
    int left = 8;
    while (left-- > 0 &&
           world_.send(victim, connection, {.priority = kPriorityLow, .data_bytes = bytes}) != 0) {
    }
    if (left < 0) {
      return;  // The limits are beyond a cheap run's reach.
    }
  }
  if (const Handle& handle = *cluster_.oracle.find(connection);
      world_.send(victim, connection, {.priority = kPriorityHighest}) == 0 && handle.open()) {
    dice_.fail("starved: {} is full of the lowest priority, and refuses the highest",
               handle.name());
  }
}

void Siege::open_silent_sockets(const SimNode& victim) {
  for (uint64_t left = dice_.up_to(8); left > 0; --left) {
    network_.dial(stranger_, victim.address().socket);
  }
}

Letter Siege::any_letter() {
  return {.fast = dice_.one_in(2),
          .data_bytes = huge_messages_ && dice_.one_in(2) ? kBudgetedBytes
                                                          : dice_.up_to(world_.max_data_bytes())};
}

bool Siege::exchange(SimNode& dialler, SimNode& daemon) {
  const ConnectionRef back = deliver(dialler, world_.connect(dialler, daemon), any_letter());
  return back && deliver(daemon, back, any_letter()) && rpc_.round_trip(dialler, daemon);
}

ConnectionRef Siege::deliver(SimNode& from, const ConnectionRef& connection, const Letter& letter) {
  const Handle& handle = *cluster_.oracle.find(connection);
  MessageId id = world_.send(from, connection, letter);
  while (id == 0 && wait_for([&] { return !handle.owed_room; }) && handle.open()) {
    id = world_.send(from, connection, letter);
  }
  const auto given_up = [&] {
    const std::optional<Outcome> outcome = cluster_.oracle.outcome_of(id);
    return outcome == Outcome::not_sent || outcome == Outcome::unknown || !handle.open();
  };
  if (id == 0 ||
      !wait_for([&] { return cluster_.oracle.receiver_of(id) != nullptr || given_up(); })) {
    return nullptr;
  }
  const Handle* receiver = cluster_.oracle.receiver_of(id);
  return receiver != nullptr ? receiver->connection.lock() : nullptr;
}

bool Siege::wait_for(const std::function<bool()>& condition) {
  return dice_.now() < deadline_ && dice_.run_until(condition, deadline_ - dice_.now());
}

}  // namespace msgr::sim
