#include <fmt/core.h>

#include <cstdio>
#include <memory>

#include "msg/auth/Auth.h"
#include "tools/Commands.h"
#include "tools/common/Json.h"

namespace msgr::tool {
namespace {

/// Lets a messenger be made without keys.
class PlaceholderMethod final : public AuthMethod {
 public:
  uint32_t id() const override { return 0; }
  std::string name() const override { return "placeholder"; }
  bool supports_secure_mode() const override { return true; }
  std::unique_ptr<AuthExchange> dial(const AuthContext& /*context*/) override { return nullptr; }
  std::unique_ptr<AuthExchange> accept(const AuthContext& /*context*/) override { return nullptr; }
};

/// Some values, such as the name of a stack, can only be judged by a messenger.
Error check_options(MessengerOptions options) {
  Error error = Messenger::create(options).error();
  if (!error.message().starts_with("keyring: ") || !options.config.get("keyring").empty()) {
    return error;
  }
  // The file is sound. This host, or this user, merely lacks the keys that it asks for.
  fmt::print(stderr, "msgr: warning: {}\n", printable(error.message()));
  options.auth_methods = {std::make_shared<PlaceholderMethod>()};
  return Messenger::create(options).error();
}

}  // namespace

Error show_config(const CommonArguments& settings, bool json) {
  const MessengerOptions options = parse_messenger_options(settings, "client.admin");
  if (Error error = check_options(options)) {
    return error;
  }
  const Config& config = options.config;
  if (json) {
    fmt::print("{}\n", to_json(config));
    return {};
  }
  fmt::print("{:<36} {:<16} {}\n", "OPTION", "VALUE", "SOURCE");
  for (const Option& option : Config::options()) {
    const std::string value = printable(config.get(option.name));
    fmt::print("{:<36} {:<16} {}\n", option.name, value.empty() ? "\"\"" : value,
               printable(config.source(option.name)));
  }
  return {};
}

}  // namespace msgr::tool
