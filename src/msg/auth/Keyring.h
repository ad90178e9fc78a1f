#pragma once

// Makes, hands out and rotates the keys in a keyring file. Messengers that use the file pick up a
// change at their next handshake.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "msg/Error.h"

namespace msgr {

/// The types of key, with Ceph's names and numbers. Method psk works with both.
enum class KeyType : uint16_t {
  aes = 1,      ///< 128 bits. Every release of Ceph reads it.
  aes256k = 2,  ///< 256 bits. Ceph reads it from 19.2.6 and 20.2.4 on.
};

/// Appends a random aes key for `name`, such as `client.admin`. It creates the file if need be, and
/// leaves it with mode 0600. It fails if `name` has a key already or the file is not a keyring.
/// After any failure the file's text is unchanged. Several processes may add to one file at once.
MSGR_API Error add_key(const std::string& path, std::string_view name);
/// The same with a key of `type`. It is no overload, so that `&add_key` stays unambiguous.
MSGR_API Error add_key_of_type(const std::string& path, std::string_view name, KeyType type);

/// The text of a keyring that holds only the key of `name`, to give to its owner. During a
/// rotation it holds both of its keys. Keep it secret.
MSGR_API Result<std::string> export_key(const std::string& path, std::string_view name);

/// The names that have a key in the file, sorted.
MSGR_API Result<std::vector<std::string>> key_names(const std::string& path);

// A rotation has three steps. Finish each on every keyring that has the name before the next
// begins; docs/security.md has the details. Each call replaces the file atomically, and keeps its
// other text, its mode and its owner. A step out of order fails, and leaves the file alone.

/// `unchanged` means that the step had been taken before.
enum class KeyringEdit { unchanged, changed };

/// Step 1, on one keyring: adds a random pending key, which is accepted but not dialled with. It
/// has the type of the name's present key.
MSGR_API Result<KeyringEdit> add_pending_key(const std::string& path, std::string_view name);
/// The same, to move the name to `type`. It fails if a key of another type is pending.
MSGR_API Result<KeyringEdit> add_pending_key_of_type(const std::string& path, std::string_view name,
                                                     KeyType type);
/// Step 1, on the others: takes the new key from the keyring at `source_path`, such as the text of
/// export_key(). The key that it replaces must be the same in both.
MSGR_API Result<KeyringEdit> import_pending_key(const std::string& path, std::string_view name,
                                                const std::string& source_path);
/// Step 2: makes the pending key the one to dial with. The old key is still accepted.
MSGR_API Result<KeyringEdit> switch_to_pending_key(const std::string& path, std::string_view name);
/// Step 3: removes the old key, which is the file's `retiring key`. It cannot tell a repeat from a
/// keyring that has missed the whole rotation.
MSGR_API Result<KeyringEdit> retire_old_key(const std::string& path, std::string_view name);
/// Undoes step 1. It is safe as long as no keyring has taken step 2.
MSGR_API Result<KeyringEdit> cancel_pending_key(const std::string& path, std::string_view name);

}  // namespace msgr
