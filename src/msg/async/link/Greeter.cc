#include "msg/async/link/Greeter.h"

#include <fmt/core.h>

#include "msg/async/address/PeerAddresses.h"

namespace msgr {

void IncomingDial::reply(Callback<void(Greeter&)> action) const {
  slot->worker->post([weak = greeter, action = std::move(action)] {
    if (const std::shared_ptr<Greeter> alive = weak.lock()) {
      action(*alive);
    }
  });
}

Greeter& Greeter::enter(MessengerCore& core, WorkerSlot& slot) {
  const auto greeter = std::make_shared<Greeter>(core, slot);
  greeter->deadline_ = slot.worker->make_timer([self = greeter.get()] {
    self->on_link_failed(
        {Errc::timed_out, "it did not finish in time (ms_connection_ready_timeout)"}, false);
  });
  greeter->deadline_->set(slot.worker->now() + core.settings.ready_timeout.get());
  greeter->place_ = slot.lobby.insert(slot.lobby.end(), greeter);
  greeter->turn_ = slot.handshake_limit->enter([self = greeter.get()] { return self->make_way(); });
  ++core.handshakes;
  return *greeter;
}

void Greeter::accept(std::shared_ptr<Activity> activity, WorkerSlot& slot,
                     std::unique_ptr<ConnectedSocket> socket, Router router) {
  MessengerCore& core = *activity->core;
  Task start = [&core, &slot, router, activity = std::move(activity),
                socket = std::move(socket)]() mutable {
    Greeter& greeter = enter(core, slot);
    greeter.router_ = router;
    greeter.incoming_.accepted_at = core.tick();
    greeter.incoming_.slot = &slot;
    greeter.incoming_.greeter = greeter.weak_from_this();
    greeter.link_ =
        Link::start(std::move(activity), slot, std::move(socket), std::nullopt, greeter);
  };
  if (!slot.handshake_limit->start_in_turn(std::move(start))) {
    core.log.write(
        LogLevel::warning,
        "closed a socket: too many wait for a handshake (ms_max_connections, ulimit -n)");
  }
}

bool Greeter::make_way() {
  if (link_ && link_->held()) {
    return false;  // The peer waits for us.
  }
  on_link_failed({Errc::over_limit, "it is silent while others wait (ms_max_handshakes)"}, false);
  return true;
}

void Greeter::dismiss(LinkPtr link, const Error& reason) {
  MessengerCore& core = *link->activity()->core;
  if (link->agreed(protocol::kGoodbye) && !core.stopping) {
    Greeter& greeter = enter(core, link->slot());
    greeter.dismissed_ = true;
    greeter.link_ = std::move(link);
    greeter.link_->set_owner(greeter);
    greeter.link_->say_goodbye(reason);
  }
}

void Greeter::close_all(WorkerSlot& slot) {
  slot.handshake_limit->close();
  while (!slot.lobby.empty()) {
    slot.lobby.front()->close();
  }
}

LinkPtr Greeter::hand_over() {
  if (deadline_) {
    deadline_.reset();
    --core_.handshakes;
    slot_.handshake_limit->leave(turn_);
    if (long_) {
      slot_.long_handshakes.remove(this);
    }
    // Freed later, as one of its methods may be running.
    slot_.worker->post([self = std::move(*place_)] {});
    slot_.lobby.erase(place_);
  }
  return std::move(link_);
}

void Greeter::log(LogLevel level, std::string_view what, const Error& reason) {
  if (core_.log.enabled(level) && link_ && !dismissed_) {
    core_.log.write(level, fmt::format("{} {}: {}", what, link_->socket().info().peer.to_string(),
                                       reason.message()));
  }
}

/// A handshake is kept whole for its signature, so the few that may be long bound the memory.
void Greeter::on_input_done() {
  constexpr uint64_t kShortBytes = 4096;
  constexpr size_t kHandshakesPerLongOne = 32;
  if (dismissed_) {
    return;
  }
  // Only whole frames count, or a byte now and then would keep a place.
  if (const unsigned frames = link_->handshake_frames() + requests_;
      std::exchange(frames_heard_, frames) != frames) {
    slot_.handshake_limit->on_heard(turn_);
  }
  if (long_ || link_->bytes_received() <= kShortBytes) {
    return;
  }
  long_ = true;
  std::list<Greeter*>& others = slot_.long_handshakes;
  if (others.size() > core_.settings.max_handshakes / kHandshakesPerLongOne / core_.slots.size()) {
    others.front()->on_link_failed(
        {Errc::over_limit, "too many long handshakes are in progress (ms_max_handshakes)"}, false);
  }
  others.push_back(this);
}

void Greeter::on_link_failed(const Error& reason, bool /*hopeless*/) {
  log(is_plain_hang_up(reason) ? LogLevel::debug : LogLevel::warning, "gave up the handshake with",
      reason);
  close();
}

void Greeter::send_away(const Error& reason) {
  log(LogLevel::warning, "turned away", reason);
  if (LinkPtr link = hand_over()) {
    dismiss(std::move(link), reason);
  }
}

void Greeter::refuse(const protocol::Refusal& refusal) {
  if (link_) {
    std::visit(
        [this](const auto& frame) {
          link_->debug([&] { return "answering with " + name_of(frame.kTag); });
          protocol::write(link_->writer(), frame);
        },
        refusal);
    link_->resume();
  }
}

void Greeter::refuse_for_features(uint64_t missing) {
  log(LogLevel::warning, "turned away",
      {Errc::missing_features, fmt::format("it lacks the required features {:#x}", missing)});
  refuse(protocol::MissingFeatures{missing});
}

Error Greeter::on_control(protocol::Tag tag, Bytes payload) {
  constexpr unsigned kMaxRequests = 32;
  if (++requests_ > kMaxRequests) {
    return {Errc::protocol_error, "the peer has asked too often on one socket"};
  }
  link_->debug([tag] { return "received " + name_of(tag); });
  const auto take = [this](auto& request) { on_request(std::move(request)); };
  switch (tag) {
    case protocol::Tag::client_ident:
      return protocol::with_frame<protocol::ClientIdent>(payload, take);
    case protocol::Tag::reconnect:
      return protocol::with_frame<protocol::Reconnect>(payload, take);
    default:
      return protocol::unexpected_frame(tag);
  }
}

void Greeter::on_request(protocol::Request request) {
  incoming_.info = link_->info();
  incoming_.info.peer_addresses = addresses_of_dialler(addresses_of(request), incoming_.ends());
  incoming_.request = std::move(request);
  link_->hold();
  incoming_.reply(std::mem_fn(&Greeter::route));
}

void Greeter::route() {
  if (link_) {
    router_(core_, *this, incoming_);
  }
}

}  // namespace msgr
