#include <fmt/core.h>

#include "tools/Commands.h"
#include "tools/Json.h"

namespace msgr::tool {

Error show_config(const Settings& settings, bool json) {
  const MessengerOptions options = parse_messenger_options(settings, "client.admin");
  // Some values, such as the name of a stack, can only be judged by a messenger.
  if (const auto messenger = Messenger::create(options); !messenger) {
    return messenger.error();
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
