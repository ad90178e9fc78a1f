#pragma once

#include <memory>
#include <string>
#include <vector>

#include "msg/Messenger.h"
#include "msg/auth/Auth.h"

namespace msgr {

class KeyringFile;

inline bool is_monitor_or_manager(EntityType type) {
  return type == EntityType::mon || type == EntityType::mgr;
}

inline bool is_daemon(EntityType type) {
  return is_monitor_or_manager(type) || type == EntityType::osd || type == EntityType::mds;
}

/// What one end offers or accepts, best first.
struct AuthChoices {
  std::vector<std::shared_ptr<AuthMethod>> methods;
  std::vector<ConnectionMode> modes;
};

/// What a messenger's options say about authentication, with the keyring open and the methods made.
struct AuthOptions {
  static Result<AuthOptions> read(const MessengerOptions& options, const Logger& log);

  EntityType own_type = EntityType::client;
  std::string own_name;
  AuthChoices with_monitors;  ///< And managers.
  AuthChoices with_daemons;
  AuthChoices with_clients;

  /// Null unless method cephx is among the choices. It can only dial a monitor.
  std::shared_ptr<AuthMethod> cephx;
  /// The keys with which a monitor client would log in, or why there is no such client.
  Result<std::shared_ptr<KeyringFile>> monitor_keys = Error();
  /// A keyring alone admits only the names that are in it. Tickets admit a whole cluster, and so
  /// need an option that names cephx, unless anyone is admitted as it is.
  bool invites_tickets = false;
  /// Null unless method psk is among the choices.
  std::shared_ptr<KeyringFile> psk_keys;

  /// Method none is in use, and no option names it.
  bool open_by_default = false;
  /// The names of the options that list the methods for clients and for daemons. They may be equal.
  std::string clients_option;
  std::string daemons_option;
};

}  // namespace msgr
