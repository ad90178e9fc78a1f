#include "msg/auth/KeyTable.h"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <new>

#include "msg/Log.h"
#include "msg/auth/AuthName.h"
#include "msg/auth/OpenSsl.h"
#include "msg/config/IniFile.h"
#include "msg/config/Values.h"
#include "msg/internal/Text.h"

namespace msgr {
namespace {

constexpr size_t kMaxSecretBytes = 64;

std::optional<Key> key_from_base64(std::string_view text) {
  const size_t padding = text.size() - (text.find_last_not_of('=') + 1);
  if (text.size() % 4 != 0 || text.size() > 4 * kMaxSecretBytes || padding > 2 ||
      static_cast<size_t>(std::ranges::count(text, '=')) != padding) {
    return std::nullopt;
  }
  Secret raw(text.size() / 4 * 3);
  const int size = EVP_DecodeBlock(octets(raw.mutable_bytes()), octets(as_bytes(text)),
                                   static_cast<int>(text.size()));
  if (size <= 0 || static_cast<size_t>(size) != raw.size()) {
    return std::nullopt;
  }
  Decoder in(raw.bytes().first(raw.size() - padding));
  Key key = in.read<Key>();
  return in.error() || in.remaining() > 0 ? std::nullopt : std::optional(std::move(key));
}

std::string_view label_of(KeyRole role) {
  return role == KeyRole::current   ? "key"
         : role == KeyRole::pending ? "pending key"
                                    : "retiring key";
}

Error add_second_key(const IniEntry& entry, KeyRole role, KeyTable& keys) {
  const std::optional<Key> key = key_from_base64(entry.value);
  if (!key) {
    return {Errc::invalid_argument,
            fmt::format("the {} of {} is damaged; copy it again whole, or remove its line",
                        label_of(role), entry.section)};
  }
  KeyEntry& known = keys[std::string(entry.section)];
  if (role == KeyRole::pending ? known.old : known.pending) {
    return {Errc::invalid_argument,
            fmt::format("{} has both a pending key and a retiring key; remove one", entry.section)};
  }
  std::optional<Key>& second = role == KeyRole::pending ? known.pending : known.old;
  if ((second ? *second : second.emplace(*key)) != *key) {
    return {Errc::invalid_argument,
            fmt::format("{} has two different {}s; remove one", entry.section, label_of(role))};
  }
  return {};
}

/// A name whose `key` has been removed is not let in by a second key that was left behind.
KeyTable without_keyless_names(KeyTable keys) {
  std::erase_if(keys, [](const auto& named) { return named.second.secret.empty(); });
  return keys;
}

Error add_entry(const IniEntry& entry, BadSecondKey bad, KeyTable& keys) {
  if (entry.section.empty()) {
    return {Errc::invalid_argument, "a keyring starts with a name, as in [client.admin]"};
  }
  if (Error error = check_auth_name(entry.section)) {
    return error;
  }
  const std::optional<KeyRole> role = key_role(entry.name);
  if (!role) {
    return {};
  }
  if (role != KeyRole::current) {
    const Error error = add_second_key(entry, *role, keys);
    return bad == BadSecondKey::refused ? error : Error();
  }
  const std::optional<Key> key = key_from_base64(entry.value);
  if (!key) {
    return {Errc::invalid_argument,
            fmt::format("the key of {} is damaged; copy it again whole, or remove its section and "
                        "make another with `msgr keygen {}`",
                        entry.section, entry.section)};
  }
  KeyEntry& known = keys[std::string(entry.section)];
  if (known.secret.empty()) {
    static_cast<Key&>(known) = *key;
  }
  if (known.current() != *key) {
    return {Errc::invalid_argument,
            fmt::format("{} has two different keys; remove one", entry.section)};
  }
  return {};
}

template <Scalar T>
Bytes bytes_of_field(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace

void Key::decode(Decoder& in) {
  in.get(type, created_seconds, created_nanoseconds);
  secret = Secret(in.get_raw(in.read<uint16_t>()));
  if (secret.size() < kAesKeyBytes || secret.size() > kMaxSecretBytes) {
    in.fail("a key has 16 to 64 bytes");
  }
}

bool Key::operator==(const Key& other) const {
  return std::ranges::equal(secret.bytes(), other.secret.bytes());
}

std::optional<KeyRole> key_role(std::string_view entry_name) {
  // A key on a line of its own reads as a long name, which must not be copied.
  if (entry_name.size() > kAesKeyBytes) {
    return std::nullopt;
  }
  std::string name = lower_case(entry_name);
  std::erase_if(name, [](char letter) {
    return std::string_view(" \t_-").find(letter) != std::string_view::npos;
  });
  // Not `old key`, under which someone may have kept a key that must no longer work.
  if (name == "pendingkey" || name == "retiringkey") {
    return name == "retiringkey" ? KeyRole::old : KeyRole::pending;
  }
  return lower_case(entry_name) == "key" ? std::optional(KeyRole::current) : std::nullopt;
}

Result<KeyTable> parse_keyring(std::string_view text, std::string_view origin, BadSecondKey bad) {
  KeyTable keys;
  const Error error =
      parse_ini(text, origin, [&](const IniEntry& entry) { return add_entry(entry, bad, keys); });
  return error ? Result<KeyTable>(error) : without_keyless_names(std::move(keys));
}

Result<KeyTable> read_keyring(const std::string& path, BadSecondKey bad) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0 && std::cmp_greater(status.st_size, kMaxKeyringBytes)) {
    return Error(Errc::too_large,
                 fmt::format("{} is larger than the {} MiB that a keyring may have; leave out the "
                             "keys that this process does not need",
                             printable(path), kMaxKeyringBytes >> 20U));
  }
  try {
    KeyTable keys;
    const Error error = read_ini_file(
        path, [&](const IniEntry& entry) { return add_entry(entry, bad, keys); }, kMaxKeyringBytes);
    return error ? Result<KeyTable>(error) : without_keyless_names(std::move(keys));
  } catch (const std::bad_alloc&) {
    return Error(Errc::no_resources, "there is not enough memory to read " + printable(path));
  }
}

Secret format_key(std::string_view name, const KeyEntry& keys) {
  Secret text = join_secret({as_bytes(fmt::format("[{}]\n\t", name)),
                             format_key_entry(KeyRole::current, keys).bytes(), as_bytes("\n")});
  if (const std::optional<Key>& second = keys.second()) {
    const Secret entry = format_key_entry(keys.pending ? KeyRole::pending : KeyRole::old, *second);
    return join_secret({text.bytes(), as_bytes("\t"), entry.bytes(), as_bytes("\n")});
  }
  return text;
}

Secret format_key_entry(KeyRole role, const Key& key) {
  const auto length = static_cast<uint16_t>(key.secret.size());
  const Secret raw = join_secret({bytes_of_field(key.type), bytes_of_field(key.created_seconds),
                                  bytes_of_field(key.created_nanoseconds), bytes_of_field(length),
                                  key.secret.bytes()});
  Secret base64((raw.size() + 2) / 3 * 4 + 1);  // OpenSSL adds a terminator.
  EVP_EncodeBlock(octets(base64.mutable_bytes()), octets(raw.bytes()),
                  static_cast<int>(raw.size()));
  return join_secret(
      {as_bytes(label_of(role)), as_bytes(" = "), base64.bytes().first(base64.size() - 1)});
}

Secret join_secret(std::span<const Bytes> pieces) {
  size_t size = 0;
  for (const Bytes piece : pieces) {
    size += piece.size();
  }
  Secret joined(size);
  auto next = joined.mutable_bytes().begin();
  for (const Bytes piece : pieces) {
    next = std::ranges::copy(piece, next).out;
  }
  return joined;
}

Result<Secret> random_secret(size_t size) {
  Secret secret(size);
  const OpenSslUse use;
  if (!use || RAND_priv_bytes(octets(secret.mutable_bytes()), static_cast<int>(size)) != 1) {
    return openssl_error("cannot get random bytes");
  }
  return secret;
}

Result<Key> random_key(uint16_t type) {
  if (type != kKeyTypeAes && type != kKeyTypeAes256k) {
    return Error(Errc::invalid_argument,
                 fmt::format("there is no key type {}; use aes or aes256k", type));
  }
  Result<Secret> secret = random_secret(type == kKeyTypeAes ? kAesKeyBytes : kAes256kKeyBytes);
  if (!secret) {
    return secret.error();
  }
  return Key{.type = type,
             .created_seconds = static_cast<uint32_t>(std::time(nullptr)),
             .secret = *std::move(secret)};
}

}  // namespace msgr
