#include "msg/auth/AuthRegistry.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "msg/auth/AuthName.h"
#include "msg/auth/KeyringFile.h"
#include "msg/auth/Methods.h"
#include "msg/internal/AddressScope.h"

namespace msgr {
namespace {

bool reaches_only_this_host(const Address& address) {
  return scope_of(address.socket) == AddressScope::loopback;
}

}  // namespace

Result<std::shared_ptr<AuthRegistry>> AuthRegistry::create(const MessengerOptions& options,
                                                           const Logger& log) {
  Result<AuthOptions> read = AuthOptions::read(options, log);
  if (!read) {
    return read.error();
  }
  return std::make_shared<AuthRegistry>(*std::move(read), log);
}

AuthChoices AuthRegistry::for_dialling(EntityType peer) const {
  return peer == EntityType::mon ? choices(peer) : with_tickets(peer, takes_tickets(peer));
}

AuthChoices AuthRegistry::for_accepting(EntityType peer) const {
  return with_tickets(peer, takes_tickets(options_.own_type) && options_.invites_tickets);
}

AuthChoices AuthRegistry::with_tickets(EntityType peer, bool usable) const {
  AuthChoices allowed = choices(peer);
  auto& methods = allowed.methods;
  std::ranges::replace(methods, options_.cephx, usable ? tickets_ : nullptr);
  std::erase(methods, nullptr);
  return allowed;
}

bool AuthRegistry::accepts_tickets() const {
  return tickets_ &&
         std::ranges::any_of(std::array{EntityType::client, EntityType::osd, EntityType::mon},
                             [this](EntityType peer) {
                               return std::ranges::count(for_accepting(peer).methods, tickets_) > 0;
                             });
}

void AuthRegistry::review_listener(const AddressList& bound) const {
  if (bound.empty() || reviewed_.exchange(true)) {
    return;
  }
  const auto option_names = [this](bool clients, bool daemons) {
    if (clients && daemons && options_.clients_option != options_.daemons_option) {
      return options_.clients_option + " and " + options_.daemons_option;
    }
    return clients ? options_.clients_option : options_.daemons_option;
  };
  if (options_.open_by_default && !std::ranges::all_of(bound, reaches_only_this_host)) {
    log_.write(LogLevel::warning,
               fmt::format("listening on {} with no authentication, so anyone who reaches it is "
                           "let in; set keyring, or set {} to none if that is meant",
                           to_string(bound), option_names(true, true)));
  }
  const auto refuses = [this](EntityType peer) { return for_accepting(peer).methods.empty(); };
  const bool no_client = refuses(EntityType::client);
  const bool no_daemon = refuses(EntityType::osd) && refuses(EntityType::mon);
  if (no_client || no_daemon) {
    const std::string_view who = !no_daemon ? "no client" : no_client ? "nobody" : "no daemon";
    log_.write(
        LogLevel::warning,
        fmt::format(
            "the listener on {} can admit {}: {}. Or add psk, which takes the same keys, to {}",
            to_string(bound), who,
            takes_tickets(options_.own_type) ? options_.monitor_keys.error().message()
                                             : "only an osd, mds or mgr can accept cephx",
            option_names(no_client, no_daemon)));
  }
}

bool AuthRegistry::has_lost_key(const std::string& name) const {
  // With cephx a monitor proves its name by our key, and needs none of its own here.
  const bool needs_no_key = name.empty() || (options_.cephx && name == kMonitorsName);
  return options_.psk_keys && !needs_no_key && !options_.psk_keys->find(name);
}

const AuthChoices& AuthRegistry::choices(EntityType peer) const {
  if (is_monitor_or_manager(peer)) {
    return options_.with_monitors;
  }
  return is_daemon(peer) ? options_.with_daemons : options_.with_clients;
}

}  // namespace msgr
