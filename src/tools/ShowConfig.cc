#include <fmt/core.h>

#include <cstdio>
#include <memory>

#include "msg/async/Stack.h"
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

/// Some values, such as the name of a stack, can only be judged by making a messenger. A stack that
/// only the daemon has cannot be made here, so choosing it counts as success.
Error try_messenger(MessengerOptions options, const std::vector<std::string>& stack_types) {
  constexpr std::string_view kNotLinked = "only the daemon has this stack";
  WorkerPoolOptions pool{.config = options.config};
  for (const std::string& type : stack_types) {
    if (!builtin_stacks().contains(type)) {
      pool.stacks[type] = [=](const StackContext& /*context*/) {
        return Error(Errc::not_supported, std::string(kNotLinked));
      };
    }
  }
  options.workers = *WorkerPool::create(std::move(pool));
  const Error error = Messenger::create(std::move(options)).error();
  return error.message().find(kNotLinked) == std::string::npos ? error : Error();
}

Error check_options(MessengerOptions options, const std::vector<std::string>& stack_types) {
  Error error = try_messenger(options, stack_types);
  if (!error.message().starts_with("keyring: ") || !options.config.get("keyring").empty()) {
    return error;
  }
  // The file is sound. This host, or this user, merely lacks the keys that it asks for.
  fmt::print(stderr, "msgr: warning: {}\n", printable(error.message()));
  options.auth_methods = {std::make_shared<PlaceholderMethod>()};
  return try_messenger(options, stack_types);
}

}  // namespace

Error show_config(const CommonArguments& common, const std::vector<std::string>& stack_types,
                  bool json) {
  const MessengerOptions options = parse_messenger_options(common, "client.admin");
  if (Error error = check_options(options, stack_types)) {
    return error;
  }
  const Config& config = options.config;
  if (json) {
    fmt::print("{}\n", to_json(config));
    return {};
  }
  fmt::print("{:<36} {:<16} {}\n", "OPTION", "VALUE", "SOURCE");
  for (const Option& option : config.option_table().options()) {
    const std::string value = printable(config.get(option.name));
    fmt::print("{:<36} {:<16} {}\n", option.name, value.empty() ? "\"\"" : value,
               printable(config.source(option.name)));
  }
  return {};
}

}  // namespace msgr::tool
