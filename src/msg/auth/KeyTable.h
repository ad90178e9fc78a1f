#pragma once

// The contents of a keyring, in Ceph's format:
//
//   [client.admin]
//       key = AQDH4y1rjflVOBAA6XTWiekWvmfhjkKmVxxsDg==
//       caps mon = "allow *"      (read past, like every entry but `key`)

#include <map>
#include <string>
#include <string_view>

#include "msg/Encoding.h"
#include "msg/auth/Auth.h"

namespace msgr {

/// Room for 100,000 keys with 600 bytes of `caps` lines each.
inline constexpr size_t kMaxKeyringBytes = 64 << 20;

inline constexpr uint16_t kKeyTypeAes = 1;
inline constexpr size_t kAesKeyBytes = 16;

struct Key {
  uint16_t type = kKeyTypeAes;
  uint32_t created_seconds = 0;
  uint32_t created_nanoseconds = 0;
  Secret secret{};

  /// Fails on a secret that is too short to be safe.
  void decode(Decoder& in);
};

using KeyTable = std::map<std::string, Key, std::less<>>;

/// `origin` names the text in errors, which never quote a key.
Result<KeyTable> parse_keyring(std::string_view text, std::string_view origin);
Result<KeyTable> read_keyring(const std::string& path);

/// The text of one section.
Secret format_key(std::string_view name, const Key& key);

/// Concatenates the pieces without leaving an unwiped copy in memory.
Secret join_secret(std::initializer_list<Bytes> pieces);
Result<Secret> random_secret(size_t size);

}  // namespace msgr
