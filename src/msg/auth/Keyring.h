#pragma once

// Makes and hands out the keys in a keyring file. Messengers that use the file pick up a change at
// their next handshake.

#include <string>
#include <string_view>
#include <vector>

#include "msg/Error.h"

namespace msgr {

/// Appends a random key for `name`, such as `client.admin`. It creates the file if need be, and
/// leaves it with mode 0600. It refuses a name that has a key and a file that is not a keyring, and
/// on any failure the old text stays. Several processes may add to one file at once.
MSGR_API Error add_key(const std::string& path, std::string_view name);

/// A keyring that holds only the key of `name`, for its owner. The text is secret.
MSGR_API Result<std::string> export_key(const std::string& path, std::string_view name);

/// Sorted.
MSGR_API Result<std::vector<std::string>> key_names(const std::string& path);

}  // namespace msgr
