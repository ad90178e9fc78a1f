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

/// A step that was taken before is no failure, so that a script can be run again.
Error report(const Result<KeyringEdit>& edit, const std::string& changed,
             const std::string& unchanged) {
  if (edit) {
    fmt::print("{}\n", *edit == KeyringEdit::changed ? changed : unchanged + "; nothing changed");
  }
  return edit.error();
}

}  // namespace

Error keygen(const CommonArguments& common, const KeygenArguments& arguments) {
  const std::string& name = arguments.name;
  const std::string path = keyring_to_use(parse_config(common, name).get("keyring"));
  if (arguments.export_only) {
    fmt::print("{}", *export_key(path, name));
    return {};
  }
  const std::string who = fmt::format("{} in {}", printable(name), printable(path));
  const KeyType type = arguments.key_type == "aes256k" ? KeyType::aes256k : KeyType::aes;
  using Action = KeygenArguments::Action;
  switch (arguments.action) {
    case Action::add:
      break;
    case Action::rotate:
      return report(arguments.key_type.empty() ? add_pending_key(path, name)
                                               : add_pending_key_of_type(path, name, type),
                    who + " has a pending key; --import it wherever the name is, then --switch",
                    who + " has a pending key already");
    case Action::import:
      return report(import_pending_key(path, name, arguments.import_path),
                    who + " has the pending key; --switch once every keyring has it",
                    who + " has that key already");
    case Action::switch_over:
      return report(switch_to_pending_key(path, name),
                    who + " uses the new key; --retire once every keyring has switched",
                    who + " has switched already");
    case Action::retire:
      return report(
          retire_old_key(path, name), "removed the old key of " + who,
          who + " has no old key: it is retired, or this keyring has missed the rotation");
    case Action::cancel:
      return report(cancel_pending_key(path, name), "removed the pending key of " + who,
                    who + " has no pending key");
  }
  if (Error error = add_key_of_type(path, name, type)) {
    return error;
  }
  fmt::print("added a key for {} to {}\n", printable(name), printable(path));
  return {};
}

}  // namespace msgr::tool
