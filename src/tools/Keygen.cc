#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <vector>

#include "msg/auth/Keyring.h"
#include "tools/Commands.h"

namespace msgr::tool {
namespace {

/// The option `keyring` may be a list. Of that, the file that a messenger would read, or else the
/// first.
std::string keyring_to_use(const std::string& option) {
  std::vector<std::string> paths = {option};
  std::istringstream list(option);
  for (std::string path; std::getline(list >> std::ws, path, ',');) {
    paths.push_back(path.substr(0, path.find_last_not_of(" \t") + 1));
  }
  const auto exists = [](const std::string& path) { return ::access(path.c_str(), F_OK) == 0; };
  const auto found = std::ranges::find_if(paths, exists);
  return found != paths.end() ? *found : paths.size() > 1 ? paths[1] : "keyring";
}

}  // namespace

Error keygen(const CommonArguments& common, const std::string& name, bool export_only) {
  const std::string path = keyring_to_use(parse_config(common, name).get("keyring"));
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
