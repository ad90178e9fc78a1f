#include "msg/auth/Keyring.h"

#include <fmt/core.h>

#include <ranges>

#include "msg/Log.h"
#include "msg/auth/AuthName.h"
#include "msg/auth/KeyTable.h"
#include "msg/auth/KeyringFile.h"
#include "msg/auth/LockedKeyring.h"

namespace msgr {

static_assert(KeyType{kKeyTypeAes} == KeyType::aes && KeyType{kKeyTypeAes256k} == KeyType::aes256k);

Error add_key(const std::string& path, std::string_view name) {
  return add_key_of_type(path, name, KeyType::aes);
}

Error add_key_of_type(const std::string& path, std::string_view name, KeyType type) {
  if (Error error = check_auth_name(name)) {
    return error;
  }
  Result<Key> key = random_key(static_cast<uint16_t>(type));
  if (!key) {
    return key.error();
  }
  const Secret section = format_key(name, {*std::move(key)});

  LockedKeyring file(path, "cannot add a key to " + printable(path));
  const Result<Secret> old_text = file.lock_and_read(LockedKeyring::Purpose::append);
  if (!old_text) {
    return old_text.error();
  }
  const Result<KeyTable> old_keys = parse_keyring(as_text(old_text->bytes()), path);
  if (!old_keys) {
    return old_keys.error();
  }
  if (old_keys->contains(name)) {
    return file.refusal(
        fmt::format("{} has one already; to replace it, rotate it, or remove its section", name));
  }

  // The blank line also ends a last line that has no newline, or that ends in a backslash.
  const std::string_view gap = old_text->empty()                            ? ""
                               : as_text(old_text->bytes()).ends_with('\n') ? "\n"
                                                                            : "\n\n";
  const Secret new_text = join_secret({old_text->bytes(), as_bytes(gap), section.bytes()});
  if (new_text.size() > kMaxKeyringBytes) {
    return file.refusal("it is full; remove the keys that are out of use");
  }
  if (const auto keys = parse_keyring(as_text(new_text.bytes()), path);
      !keys || !keys->contains(name)) {
    return file.refusal("save it as UTF-8 first");
  }
  return file.append(new_text.bytes().subspan(old_text->size()));
}

Result<std::string> export_key(const std::string& path, std::string_view name) {
  const Result<KeyTable> keys = read_keyring(path);
  if (!keys) {
    return keys.error();
  }
  const auto found = keys->find(name);
  if (found == keys->end()) {
    return missing_key_error(path, name);
  }
  return std::string(as_text(format_key(name, found->second).bytes()));
}

Result<std::vector<std::string>> key_names(const std::string& path) {
  const Result<KeyTable> keys = read_keyring(path);
  if (!keys) {
    return keys.error();
  }
  const auto names = std::views::keys(*keys);
  return std::vector<std::string>(names.begin(), names.end());
}

}  // namespace msgr
