// How a connection judges a socket that its peer has dialled, and moves to it.

#include <fmt/core.h>

#include "msg/async/connection/AsyncConnection.h"

namespace msgr {

Error AsyncConnection::accept(MessengerCore& core, const PeerRules& rules,
                              const IncomingDial& offer, bool by_address) {
  const auto made =
      std::make_shared<AsyncConnection>(core.activity.lock()->core, *offer.slot, offer.info);
  const Result<Ref> listed = made->enlist(
      rules, by_address ? offer.info.peer_addresses : AddressList(), core.settings.max_connections);
  if (!listed) {
    return listed.error();
  }
  if (*listed == made) {
    made->adopt(offer, false);
  } else {
    (*listed)->consider_soon(offer);
  }
  return {};
}

void AsyncConnection::consider_soon(const IncomingDial& offer) {
  if (!submit([this, offer] { consider(offer); })) {
    offer.reply([](Greeter& greeter) { greeter.route(); });
  }
}

/// A session belongs to the name that made it, whatever address or cookies another claims.
Error AsyncConnection::check_owner(const ConnectionInfo& peer) const {
  // Until a dial has got through, only the type that the application named is known.
  const EntityType type = info().peer_name.type;
  if (!owner_name_ && type != EntityType::any && type != peer.peer_name.type) {
    return {Errc::wrong_peer, "that address is being dialled as one of type " + to_string(type)};
  }
  if (!owner_name_ || *owner_name_ == peer.authenticated_name) {
    return {};
  }
  return {Errc::permission_denied, "the session at this address belongs to another name"};
}

/// Its owner cannot return, and must not lock out the name that has replaced it.
bool AsyncConnection::makes_way_for(const ConnectionInfo& peer) const {
  return owner_had_key_ && owner_name_ && *owner_name_ != peer.authenticated_name &&
         info().peer_name.type == peer.peer_name.type && core_->auth->has_lost_key(*owner_name_);
}

/// Returns false unless the offer is this connection's own dial, which has come back to it.
bool AsyncConnection::settle_own_dial(const IncomingDial& offer) {
  if (!loopback_ && (owner_name_ || addresses_of(offer.request) != own_addresses_)) {
    return false;
  }
  // Anyone can claim our addresses, but not the other end of our socket.
  if (link_ && link_->greeting().seen_as.socket == offer.info.peer_socket &&
      socket_id_ == socket_id_of(offer.request)) {
    become_loopback();
  }
  offer.reply([](Greeter& greeter) { greeter.close(); });
  return true;
}

void AsyncConnection::consider(const IncomingDial& offer) {
  using Action = protocol::Verdict::Action;
  const auto look_again = [&offer] { offer.reply([](Greeter& greeter) { greeter.route(); }); };
  if (state() == ConnectionState::closed) {
    look_again();
    return;
  }
  if (settle_own_dial(offer)) {
    return;
  }
  if (makes_way_for(offer.info)) {
    reset({Errc::replaced, "the peer's key has been removed, and another name has its address"});
    look_again();
    return;
  }
  if (Error error = check_owner(offer.info)) {
    offer.reply([error](Greeter& greeter) { greeter.send_away(error); });
    return;
  }
  // A type whose policy is a server's replaces the dial, which should not have been made.
  if (const EntityType shown = offer.info.peer_name.type;
      info().peer_name.type == EntityType::any && !core_->policies.get(shown).policy.server) {
    set_peer_type(shown);
  }
  const EntityType type = info().peer_name.type;
  const protocol::Verdict verdict =
      type == offer.info.peer_name.type
          ? session_.judge(offer.request, own_addresses_, offer.accepted_at)
          : protocol::Verdict{.action = Action::replace};
  switch (verdict.action) {
    case Action::adopt:
      adopt(offer, verdict.peer_restarted);
      break;
    case Action::replace:
      reset({Errc::replaced, "a new connection from the same address has taken over"});
      look_again();
      break;
    case Action::refuse:
      dialling_.owed |= std::holds_alternative<protocol::Wait>(verdict.refusal);
      offer.reply([refusal = verdict.refusal](Greeter& greeter) { greeter.refuse(refusal); });
      if (verdict.abandon_own_dial) {
        fault({Errc::connection_lost, "the peer is dialling too, and its dial wins"}, true);
      }
      break;
    case Action::drop:
      offer.reply([](Greeter& greeter) { greeter.close(); });
      break;
  }
}

void AsyncConnection::adopt(const IncomingDial& offer, bool peer_restarted) {
  using namespace protocol;
  set_phase(Phase::adopting);
  drop_link({Errc::connection_lost, "the peer has moved to a new socket"});
  socket_id_ = socket_id_of(offer.request);
  set_timer(TimePoint::max());
  owner_name_ = offer.info.authenticated_name;
  if (peer_restarted) {
    on_peer_restarted(session_.policy().resetcheck);
  }

  std::variant<ServerIdent, ReconnectOk> answer;
  if (const auto* ident = std::get_if<ClientIdent>(&offer.request)) {
    Identity identity{.number = core_->name.number,
                      .features_supported = session_.policy().features_supported,
                      .features_required = session_.policy().features_required};
    session_.accept(*ident, identity, core_->tick(), worker().random());
    core_->connections.add_session(id_, offer.info.peer_addresses, session_.cookies());
    own_addresses_ = offer.own_addresses;
    answer = ServerIdent{offer.own_addresses, identity};
  } else {
    const auto& reconnect = std::get<Reconnect>(offer.request);
    session_.accept(reconnect);
    sender_.on_ack(reconnect.last_received);
    answer = ReconnectOk{session_.last_received()};
  }

  move_to(*offer.slot, [this, peer = offer.info, weak = offer.greeter, answer = std::move(answer)] {
    const std::shared_ptr<Greeter> greeter = weak.lock();
    link_ = greeter ? greeter->hand_over() : nullptr;
    if (!link_) {
      fault({Errc::connection_lost, "the peer's new socket closed during the handshake"});
      return;
    }
    link_->set_owner(*this);
    std::visit([this](const auto& frame) { write(link_->writer(), frame); }, answer);
    link_->resume();
    become_ready(peer, std::holds_alternative<ReconnectOk>(answer));
  });
}

/// To another worker only from a task in the mailbox, and when that task has returned. Nobody
/// reads the mail in between, so no offer ever meets a half-adopted socket.
void AsyncConnection::move_to(WorkerSlot& slot, Task on_arrival) {
  if (&slot == slot_) {
    on_arrival();
    return;
  }
  task_timer_.reset();
  departure_ = [this, &slot, on_arrival = std::move(on_arrival)]() mutable {
    owner_ = nullptr;
    slot.worker->post([self = shared_from_this(), &slot, on_arrival = std::move(on_arrival)] {
      self->slot_ = &slot;
      self->owner_ = &slot;
      self->worker_index_ = self->core_->index_of(slot);
      self->arm_task_timer();
      on_arrival();
      self->drain_mailbox();
    });
  };
}

}  // namespace msgr
