#pragma once

// Makes and hands out the keys in a keyring file. Messengers that use the file pick up a change at
// their next handshake.

#include <string>
#include <string_view>
#include <vector>

#include "msg/Error.h"

namespace msgr {

/// Appends a random key for `name`, such as `client.admin`. It creates the file if need be, and
/// leaves it with mode 0600. It fails if `name` has a key already or the file is not a keyring.
/// After any failure the file's text is unchanged. Several processes may add to one file at once.
MSGR_API Error add_key(const std::string& path, std::string_view name);

/// The text of a keyring that holds only the key of `name`, to give to its owner. Keep it secret.
MSGR_API Result<std::string> export_key(const std::string& path, std::string_view name);

/// The names that have a key in the file, sorted.
MSGR_API Result<std::vector<std::string>> key_names(const std::string& path);

}  // namespace msgr
