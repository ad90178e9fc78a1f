#include "msg/async/Connect.h"

#include <fmt/core.h>

#include "msg/async/address/PeerAddresses.h"
#include "msg/async/connection/AsyncConnection.h"

namespace msgr {
namespace {

Result<AsyncConnection::Ref> connection_at(const std::shared_ptr<MessengerCore>& core,
                                           const AsyncConnection::Destination& destination) {
  const EntityType type = destination.type;
  const AddressList& addresses = destination.addresses;
  const ConnectOptions& options = destination.options;
  if (destination.malformed) {
    return destination.malformed;
  }
  if (core->shares_port) {
    return Error(Errc::not_supported,
                 "a messenger that shares its port cannot dial, as the peer would take it for the "
                 "others; dial from an unbound messenger on the same WorkerPool");
  }
  if (options.worker && *options.worker >= core->slots.size()) {
    return Error(Errc::invalid_argument,
                 fmt::format("ConnectOptions::worker is {}, but the pool's workers are 0 to {}",
                             *options.worker, core->slots.size() - 1));
  }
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
  if (!destination.host && !has_diallable(addresses)) {
    return Error(Errc::invalid_argument,
                 "there is nothing to dial: that takes a v2 address with a port");
  }
  return AsyncConnection::dial(core, destination, rules);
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

Error check_running(const MessengerCore& core) {
  if (core.fork_guard->in_child()) {
    return ForkGuard::error();
  }
  if (core.stopping) {
    return {Errc::closed, "the messenger has been shut down"};
  }
  if (!core.started) {
    return {Errc::wrong_state, "the messenger has not started; call start() first"};
  }
  return {};
}

ConnectionRef loopback_of(const std::shared_ptr<MessengerCore>& core) {
  AsyncConnection::Ref earlier;  // Outlives the lock.
  const std::lock_guard lock(core->loopback_mutex);
  earlier = core->loopback.lock();
  if (earlier && earlier->state() != ConnectionState::closed) {
    return earlier;
  }
  AsyncConnection::Ref made = AsyncConnection::make_loopback(core);
  core->loopback = made;
  return made;
}

/// A failure is logged at `level`.
ConnectionRef connection_to(const std::shared_ptr<MessengerCore>& core,
                            const AsyncConnection::Destination& destination, LogLevel level) {
  if (const Error error = check_running(*core)) {
    return AsyncConnection::make_closed(core, destination, error);
  }
  if (destination.loopback) {
    return loopback_of(core);
  }
  AsyncConnection::Destination target = destination;
  target.addresses = addresses_to_dial(destination.addresses);
  if (core->addresses.contains_any(target.addresses)) {
    // A dial from before the address was known may hold messages, whose order must be kept.
    const AsyncConnection::Ref earlier = core->connections.find(target.addresses);
    return earlier && earlier->made_here() ? earlier : loopback_of(core);
  }
  const ConnectOptions& options = destination.options;
  const Result<AsyncConnection::Ref> found = connection_at(core, target);
  if (const Error error = found ? check_type(**found, target.type) : found.error()) {
    ConnectionRef closed = AsyncConnection::make_closed(core, std::move(target), error);
    closed->log(core->stopping ? LogLevel::debug : level, error.message());
    return closed;
  }
  if (options.deadline) {
    (*found)->set_dial_deadline(*options.deadline);
  }
  return *found;
}

}  // namespace

ConnectionRef find_or_dial(const std::shared_ptr<MessengerCore>& core, EntityType type,
                           const AddressList& addresses, const ConnectOptions& options) {
  return connection_to(core, {type, addresses, options}, LogLevel::warning);
}

ConnectionRef find_or_dial(const std::shared_ptr<MessengerCore>& core, EntityType type,
                           std::string_view host_and_port, const ConnectOptions& options) {
  AsyncConnection::Destination destination{.type = type, .options = options};
  if (Result<AddressList> numeric = parse_address_list(host_and_port)) {
    destination.addresses = *std::move(numeric);
  } else if (Result<HostName> host = HostName::parse(host_and_port)) {
    destination.host = *std::move(host);
  } else {
    destination.malformed = host.error();
  }
  return connection_to(core, destination, LogLevel::warning);
}

ConnectionRef find_or_make_loopback(const std::shared_ptr<MessengerCore>& core) {
  return connection_to(core, {.type = core->name.type, .loopback = true}, LogLevel::warning);
}

ConnectionRef AsyncConnection::dial_again() {
  if (state() != ConnectionState::closed) {
    return shared_from_this();
  }
  if (destination_) {
    return connection_to(core_, *destination_, LogLevel::debug);
  }
  // It is routine that a peer which dialled us cannot be dialled, so that is no cause for a
  // warning.
  const ConnectionInfo peer = info();
  return connection_to(core_, {peer.peer_name.type, peer.peer_addresses}, LogLevel::debug);
}

}  // namespace msgr
