#include "msg/async/Connect.h"

#include <fmt/core.h>

#include "msg/async/connection/AsyncConnection.h"

namespace msgr {
namespace {

Result<AsyncConnection::Ref> connection_at(const std::shared_ptr<MessengerCore>& core,
                                           EntityType type, const AddressList& addresses,
                                           const ConnectOptions& options) {
  if (AsyncConnection::Ref found =
          options.anonymous ? nullptr : core->connections.find(addresses)) {
    if (type == EntityType::client || type == EntityType::any ||
        found->info().peer_name.type != EntityType::client) {
      return found;
    }
    found->hide();  // A client does not get to keep a daemon's address.
  }
  PeerRules rules = core->policies.get(type);
  if (options.anonymous) {
    rules.policy.lossy = true;
    rules.policy.server = rules.policy.standby = rules.policy.resetcheck = false;
  }
  if (rules.policy.server) {
    return Error(Errc::wrong_state,
                 fmt::format("the policy for {} peers is a server's, which never dials; "
                             "set_policy() a client's or a peer's for them",
                             to_string(type)));
  }
  if (!has_diallable(addresses)) {
    return Error(Errc::invalid_argument,
                 "there is nothing to dial: that takes a v2 address with a port");
  }
  return AsyncConnection::dial(core, type, addresses, rules, options);
}

/// A peer may claim any address, but a key proves its type.
Error check_type(const Connection& found, EntityType wanted) {
  const EntityType actual = found.info().peer_name.type;
  if (wanted == EntityType::any || actual == EntityType::any || actual == wanted) {
    return {};
  }
  return {Errc::wrong_peer,
          fmt::format("the peer at this address is of type {}, but was asked for as {}",
                      to_string(actual), to_string(wanted))};
}

}  // namespace

ConnectionRef find_or_dial(const std::shared_ptr<MessengerCore>& core, EntityType type,
                           const AddressList& addresses, const ConnectOptions& options) {
  const Result<AsyncConnection::Ref> found = connection_at(core, type, addresses, options);
  if (const Error error = found ? check_type(**found, type) : found.error()) {
    ConnectionRef closed = AsyncConnection::make_closed(core, type, addresses, error);
    closed->log(core->stopping ? LogLevel::debug : LogLevel::warning, error.message());
    return closed;
  }
  if (options.deadline) {
    (*found)->set_dial_deadline(*options.deadline);
  }
  return *found;
}

}  // namespace msgr
