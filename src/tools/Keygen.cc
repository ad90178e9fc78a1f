#include <fmt/core.h>

#include "msg/auth/Keyring.h"
#include "tools/Commands.h"

namespace msgr::tool {

Error keygen(const Settings& settings, const std::string& name, bool export_only) {
  std::string path = parse_config(settings, name).get("keyring");
  if (path.empty()) {
    path = "keyring";
  }
  if (export_only) {
    fmt::print("{}", *export_key(path, name));
    return {};
  }
  if (Error error = add_key(path, name)) {
    return error;
  }
  fmt::print("added a key for {} to {}\n", printable(name), printable(path));
  return {};
}

}  // namespace msgr::tool
