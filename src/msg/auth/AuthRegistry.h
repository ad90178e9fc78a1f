#pragma once

#include <memory>
#include <vector>

#include "msg/Messenger.h"
#include "msg/auth/Auth.h"

namespace msgr {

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

 private:
  const AuthChoices& choices(EntityType peer) const;

  std::string own_name_;
  AuthChoices with_monitors_;  // And managers.
  AuthChoices with_daemons_;
  AuthChoices with_clients_;
  /// Among the choices, but only for dialling a monitor.
  std::shared_ptr<AuthMethod> cephx_;
};

}  // namespace msgr
