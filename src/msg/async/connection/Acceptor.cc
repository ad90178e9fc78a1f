#include "msg/async/connection/Acceptor.h"

#include "msg/auth/AuthRegistry.h"

namespace msgr {

/// A peer whose key has been removed cannot return, and must not lock out its successor.
bool Acceptor::gives_way_to(const ConnectionInfo& peer) const {
  const std::optional<std::string>& name = parties_.peer_name;
  return parties_.peer_had_key && !parties_.by_cephx && name && !parties_.may_be(peer) &&
         status_.peer_type() == peer.peer_name.type && core_.auth->has_lost_key(*name);
}

/// The request then finds no connection, and makes a new one.
void Acceptor::give_way(const IncomingDial& incoming, std::string why) {
  owner_.reset({Errc::replaced, std::move(why)});
  incoming.reply(std::mem_fn(&Greeter::route));
}

void Acceptor::judge(const IncomingDial& incoming, bool is_loopback) {
  using Action = protocol::Verdict::Action;
  if (status_.state() == ConnectionState::closed) {
    incoming.reply(std::mem_fn(&Greeter::route));
    return;
  }
  if (is_loopback ||
      (!parties_.peer_name && addresses_of(incoming.request) == parties_.own_addresses)) {
    owner_.on_own_request(incoming);
    incoming.reply(std::mem_fn(&Greeter::close));
    return;
  }
  if (gives_way_to(incoming.info)) {
    give_way(incoming, "the peer's key has been removed, and another name has its address");
    return;
  }
  if (Error error = parties_.check_peer(incoming.info, status_.peer_type())) {
    incoming.reply([error](Greeter& greeter) { greeter.send_away(error); });
    return;
  }
  // A type whose policy is a server's replaces our dial, which should not have been made.
  const EntityType shown = incoming.info.peer_name.type;
  if (status_.peer_type() == EntityType::any && !core_.policies.get(shown).policy.server) {
    owner_.on_peer_type(shown);
  }
  const protocol::Verdict verdict =
      status_.peer_type() == shown
          ? session_.judge(incoming.request, parties_.own_addresses, incoming.accepted_at)
          : protocol::Verdict{.action = Action::replace};
  switch (verdict.action) {
    case Action::adopt:
      owner_.adopt(incoming, verdict.peer_restarted);
      break;
    case Action::replace:
      give_way(incoming, "a new connection from the same address has taken over");
      break;
    case Action::refuse:
      incoming.reply([refusal = verdict.refusal](Greeter& greeter) { greeter.refuse(refusal); });
      if (verdict.abandon_own_dial) {
        owner_.on_race_lost();
      } else if (std::holds_alternative<protocol::Wait>(verdict.refusal)) {
        owner_.on_race_won();
      }
      break;
    case Action::drop:
      incoming.reply(std::mem_fn(&Greeter::close));
      break;
  }
}

Acceptor::Answer Acceptor::accept(const IncomingDial& incoming, uint64_t random) {
  using namespace protocol;
  parties_.set_peer(incoming.info);
  if (const auto* reconnect = std::get_if<Reconnect>(&incoming.request)) {
    session_.accept(*reconnect);
    return ReconnectOk{session_.last_received()};
  }
  const Identity identity = session_.accept(std::get<ClientIdent>(incoming.request),
                                            core_.name.number, core_.tick(), random);
  core_.connections.add_session(status_.id(), incoming.info.peer_addresses, session_.cookies());
  parties_.own_addresses = incoming.own_addresses;
  return ServerIdent{incoming.own_addresses, identity};
}

}  // namespace msgr
