#pragma once

#include <filesystem>

#include "Client.h"

namespace objectstore {

// Both show their progress on standard error, and throw if they fail.

/// Returns once every daemon has synced the object. Until then, readers get the old one.
void put(Client& client, const std::string& object, const std::filesystem::path& source);
/// Replaces `target` only when the whole object has arrived.
void get(Client& client, const std::string& object, const std::filesystem::path& target);

}  // namespace objectstore
