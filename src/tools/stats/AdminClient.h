#pragma once

#include <string>
#include <vector>

namespace msgr::tool {

/// Sends `request` to the admin socket at `path`, and to those that the same process has at
/// `path.1` and so on. Returns their replies, or throws std::runtime_error with the reason.
std::vector<std::string> ask_admin_sockets(const std::string& path, const std::string& request);

}  // namespace msgr::tool
