#include "msg/async/Reception.h"

#include "msg/async/connection/AsyncConnection.h"
#include "msg/async/link/Greeter.h"
#include "msg/async/memory/Reserve.h"

namespace msgr {
namespace {

/// Answers the peer itself if the ident cannot be accepted.
bool check_ident(MessengerCore& core, Greeter& greeter, IncomingDial& incoming,
                 const protocol::ClientIdent& ident, const Policy& policy) {
  Result<AddressList> own = core.addresses.answer_to(ident.target, incoming.ends());
  if (!own) {
    greeter.send_away(own.error());
    return false;
  }
  if (const uint64_t missing = policy.features_required & ~ident.identity.features_supported) {
    greeter.refuse_for_features(missing);
    return false;
  }
  incoming.own_addresses = *std::move(own);
  incoming.info.peer_name.number = ident.identity.number;
  incoming.info.features = policy.features_supported & ident.identity.features_supported;
  incoming.info.lossy = policy.lossy;
  return true;
}

AsyncConnection::Ref find_connection(MessengerCore& core, const IncomingDial& incoming) {
  const AddressList& addresses = incoming.info.peer_addresses;
  AsyncConnection::Ref found;
  if (const auto* reconnect = std::get_if<protocol::Reconnect>(&incoming.request)) {
    // A peer that comes back another way may go by another address.
    found = core.connections.find_session({reconnect->client_cookie, reconnect->server_cookie});
  } else if (core.addresses.contains_any(addresses)) {
    // It may be our own dial, of an address that we did not know for ours.
    found = core.connections.find({std::get<protocol::ClientIdent>(incoming.request).target});
  }
  return found ? found : core.connections.find(addresses);
}

void route(MessengerCore& core, Greeter& greeter, IncomingDial& incoming) {
  const PeerRules rules = core.policies.get(incoming.info.peer_name.type);
  const Policy& policy = rules.policy;
  const bool by_address = !policy.lossy || policy.register_lossy_clients;
  const AsyncConnection::Ref existing = by_address ? find_connection(core, incoming) : nullptr;

  if (const auto* ident = std::get_if<protocol::ClientIdent>(&incoming.request)) {
    if (!check_ident(core, greeter, incoming, *ident, policy)) {
      return;
    }
  } else if (existing) {
    const ConnectionInfo known = existing->info();
    incoming.info.peer_name.number = known.peer_name.number;
    incoming.info.peer_addresses = known.peer_addresses;
    incoming.info.features = known.features;
    incoming.info.lossy = false;
  } else {
    greeter.refuse(protocol::Reset{true});
    return;
  }

  for (Dispatcher* dispatcher : core.dispatchers) {
    if (const Error error = dispatcher->ms_authorize(incoming.info)) {
      // Only a limit is worth another try.
      greeter.send_away(
          {error.code() == Errc::over_limit ? Errc::over_limit : Errc::permission_denied,
           error.message()});
      return;
    }
  }
  if (const auto* ident = std::get_if<protocol::ClientIdent>(&incoming.request)) {
    core.addresses.on_accepted(ident->target, incoming.ends());
  }
  if (existing) {
    existing->offer(incoming);
  } else if (const Error error = AsyncConnection::accept(core, rules, incoming, by_address)) {
    greeter.send_away(error);
  }
}

class Reception final : public AcceptEvents {
 public:
  explicit Reception(std::shared_ptr<MessengerCore> core) : core_(std::move(core)) {}

  Worker& choose_worker() override { return *core_->next_slot().worker; }

  void on_accepted(Worker& worker, std::unique_ptr<ConnectedSocket> socket) override {
    std::shared_ptr<Activity> activity = core_->activity.lock();
    for (WorkerSlot& slot : core_->slots) {
      if (slot.worker.get() != &worker || !activity || core_->stopping) {
        continue;
      }
      if (Reserve::allows(Reserve::Use::socket)) {
        Greeter::accept(std::move(activity), slot, std::move(socket), route);
      } else {
        core_->send_budget.note_shortage(worker.now());
        core_->log.write(LogLevel::warning, "turned a peer away: out of memory");
      }
      return;
    }
  }

 private:
  const std::shared_ptr<MessengerCore> core_;
};

}  // namespace

std::shared_ptr<AcceptEvents> make_reception(std::shared_ptr<MessengerCore> core) {
  return std::make_shared<Reception>(std::move(core));
}

}  // namespace msgr
