#include "msg/auth/KeyTable.h"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <sys/stat.h>

#include <algorithm>
#include <new>

#include "msg/Log.h"
#include "msg/auth/AuthName.h"
#include "msg/auth/OpenSsl.h"
#include "msg/config/IniFile.h"
#include "msg/config/Values.h"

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

Error add_entry(const IniEntry& entry, KeyTable& keys) {
  if (entry.section.empty()) {
    return {Errc::invalid_argument, "a keyring starts with a name, as in [client.admin]"};
  }
  if (Error error = check_auth_name(entry.section)) {
    return error;
  }
  // A key on a line of its own reads as a long name, which must not be copied.
  if (entry.name.size() != 3 || lower_case(entry.name) != "key") {
    return {};
  }
  const std::optional<Key> key = key_from_base64(entry.value);
  if (!key) {
    return {Errc::invalid_argument,
            fmt::format("the key of {} is damaged; copy it again whole, or remove its section and "
                        "make another with `msgr keygen {}`",
                        entry.section, entry.section)};
  }
  const Key& first = keys.emplace(entry.section, *key).first->second;
  if (!std::ranges::equal(first.secret.bytes(), key->secret.bytes())) {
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

Result<KeyTable> parse_keyring(std::string_view text, std::string_view origin) {
  KeyTable keys;
  const Error error =
      parse_ini(text, origin, [&](const IniEntry& entry) { return add_entry(entry, keys); });
  return error ? Result<KeyTable>(error) : std::move(keys);
}

Result<KeyTable> read_keyring(const std::string& path) {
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
        path, [&](const IniEntry& entry) { return add_entry(entry, keys); }, kMaxKeyringBytes);
    return error ? Result<KeyTable>(error) : std::move(keys);
  } catch (const std::bad_alloc&) {
    return Error(Errc::no_resources, "there is not enough memory to read " + printable(path));
  }
}

Secret format_key(std::string_view name, const Key& key) {
  const auto length = static_cast<uint16_t>(key.secret.size());
  const Secret raw = join_secret({bytes_of_field(key.type), bytes_of_field(key.created_seconds),
                                  bytes_of_field(key.created_nanoseconds), bytes_of_field(length),
                                  key.secret.bytes()});
  Secret base64((raw.size() + 2) / 3 * 4 + 1);  // OpenSSL adds a terminator.
  EVP_EncodeBlock(octets(base64.mutable_bytes()), octets(raw.bytes()),
                  static_cast<int>(raw.size()));
  return join_secret({as_bytes(fmt::format("[{}]\n\tkey = ", name)),
                      base64.bytes().first(base64.size() - 1), as_bytes("\n")});
}

Secret join_secret(std::initializer_list<Bytes> pieces) {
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

}  // namespace msgr
