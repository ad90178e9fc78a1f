#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "msg/auth/AuthOptions.h"

namespace msgr {

/// The methods and modes that a messenger's options allow with each peer. Thread-safe.
class AuthRegistry {
 public:
  static Result<std::shared_ptr<AuthRegistry>> create(const MessengerOptions& options,
                                                      const Logger& log);
  AuthRegistry(AuthOptions options, Logger log)
      : options_(std::move(options)), log_(std::move(log)) {}

  /// The name that this messenger authenticates as.
  const std::string& own_name() const { return options_.own_name; }
  AuthChoices for_dialling(EntityType peer) const;
  AuthChoices for_accepting(EntityType peer) const;

  const Result<std::shared_ptr<KeyringFile>>& monitor_keys() const { return options_.monitor_keys; }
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

  const AuthOptions options_;
  const Logger log_;
  /// Takes the place of `options_.cephx` towards all but monitors. Null without a monitor client.
  std::shared_ptr<AuthMethod> tickets_;
  mutable std::atomic<bool> reviewed_ = false;
};

}  // namespace msgr
