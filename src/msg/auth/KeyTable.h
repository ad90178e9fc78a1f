#pragma once

// The contents of a keyring, in Ceph's format:
//
//   [client.admin]
//       key = AQDH4y1rjflVOBAA6XTWiekWvmfhjkKmVxxsDg==
//       pending key = ...         (or `retiring key`; only during a rotation)
//       caps mon = "allow *"      (read past, like every other entry)

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "msg/Encoding.h"
#include "msg/auth/Auth.h"

namespace msgr {

/// Room for 100,000 keys with 600 bytes of `caps` lines each.
inline constexpr size_t kMaxKeyringBytes = 64 << 20;

inline constexpr uint16_t kKeyTypeAes = 1;
inline constexpr size_t kAesKeyBytes = 16;
inline constexpr uint16_t kKeyTypeAes256k = 2;
/// What a new key has, and the least that Ceph takes.
inline constexpr size_t kAes256kKeyBytes = 32;

struct Key {
  uint16_t type = kKeyTypeAes;
  uint32_t created_seconds = 0;
  uint32_t created_nanoseconds = 0;
  Secret secret{};

  /// Fails on a secret that is too short to be safe.
  void decode(Decoder& in);
  /// Keys are equal if their secrets are. It is not for what a peer sends, as its time varies.
  bool operator==(const Key& other) const;
};

/// The key that a name dials with. During a rotation one more is accepted: first the pending key,
/// and after the switch the old one.
struct KeyEntry : Key {
  std::optional<Key> pending{};
  std::optional<Key> old{};

  const Key& current() const { return *this; }
  const std::optional<Key>& second() const { return pending ? pending : old; }
  bool operator==(const KeyEntry&) const = default;
};

using KeyTable = std::map<std::string, KeyEntry, std::less<>>;

enum class KeyRole { current, pending, old };

/// The role of the key in the entry with that name. None for other entries, such as `caps`.
std::optional<KeyRole> key_role(std::string_view entry_name);

/// What becomes of a rotation's line that is damaged or contradicts another. Release 0.1 read such
/// a file, so only a step of a rotation may refuse it.
enum class BadSecondKey { ignored, refused };

/// `origin` names the text in errors, which never quote a key.
Result<KeyTable> parse_keyring(std::string_view text, std::string_view origin,
                               BadSecondKey bad = BadSecondKey::ignored);
Result<KeyTable> read_keyring(const std::string& path, BadSecondKey bad = BadSecondKey::ignored);

/// The text of one section.
Secret format_key(std::string_view name, const KeyEntry& keys);
/// One entry, with no indent and no line end.
Secret format_key_entry(KeyRole role, const Key& key);

/// Concatenates the pieces without leaving an unwiped copy in memory.
Secret join_secret(std::span<const Bytes> pieces);
inline Secret join_secret(std::initializer_list<Bytes> pieces) {
  return join_secret(std::span(pieces.begin(), pieces.size()));
}
Result<Secret> random_secret(size_t size);
Result<Key> random_key(uint16_t type = kKeyTypeAes);

}  // namespace msgr
