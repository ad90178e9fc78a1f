#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "msg/Messenger.h"
#include "msg/auth/Auth.h"

namespace msgr {

class KeyringFile;

/// What one end offers or accepts, best first.
struct AuthChoices {
  std::vector<std::shared_ptr<AuthMethod>> methods;
  std::vector<ConnectionMode> modes;
};

/// The methods and modes that a messenger's options allow with each peer. Thread-safe.
class AuthRegistry {
 public:
  static Result<std::shared_ptr<AuthRegistry>> create(const MessengerOptions& options,
                                                      const Logger& log);

  /// The name that this messenger authenticates as.
  const std::string& own_name() const { return own_name_; }
  AuthChoices for_dialling(EntityType peer) const;
  AuthChoices for_accepting(EntityType peer) const;

  /// The keys with which a monitor client would log in, or why this messenger has no such client.
  const Result<std::shared_ptr<KeyringFile>>& monitor_keys() const { return monitor_keys_; }
  /// Before the first handshake: gives method cephx its part towards peers other than monitors.
  void use_tickets(std::shared_ptr<AuthMethod> method) { tickets_ = std::move(method); }
  /// Whether some type of peer may dial in with a ticket.
  bool accepts_tickets() const;

  /// Warns if a listener at `bound` lets other hosts in without authentication although no option
  /// asked for that, or if it has no method that could admit its peers. Only the first call warns.
  void review_listener(const AddressList& bound) const;
  /// Whether the peer `name` cannot dial in because the keyring has no key for it. It goes by the
  /// keys of the latest handshake, and does not look at the file.
  bool has_lost_key(const std::string& name) const;

 private:
  const AuthChoices& choices(EntityType peer) const;
  AuthChoices with_tickets(EntityType peer, bool usable) const;

  EntityType own_type_ = EntityType::client;
  std::string own_name_;
  AuthChoices with_monitors_;  // And managers.
  AuthChoices with_daemons_;
  AuthChoices with_clients_;
  /// Null unless method cephx is among the choices. It can only dial a monitor, and otherwise
  /// stands for `tickets_`, which is null without a monitor client.
  std::shared_ptr<AuthMethod> cephx_;
  std::shared_ptr<AuthMethod> tickets_;
  Result<std::shared_ptr<KeyringFile>> monitor_keys_ = Error();
  /// A keyring alone admits only the names that are in it. Tickets admit a whole cluster, and so
  /// need an option that names cephx, unless anyone is admitted as it is.
  bool invites_tickets_ = false;
  /// Null unless method psk is among the choices.
  std::shared_ptr<KeyringFile> psk_keys_;

  Logger log_;
  /// Method none is in use, and no option names it.
  bool open_by_default_ = false;
  /// The names of the options that list the methods for clients and for daemons. They may be equal.
  std::string clients_option_;
  std::string daemons_option_;
  mutable std::atomic<bool> reviewed_ = false;
};

}  // namespace msgr
