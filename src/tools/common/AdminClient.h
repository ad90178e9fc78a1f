#pragma once

#include <string>
#include <vector>

namespace msgr::tool {

/// Sends `request` to the admin socket at `path`. Returns the reply, or throws std::runtime_error.
std::string ask_admin_socket(const std::string& path, const std::string& request);

/// The same, and then also to the sockets that the same process has at `path.1`, `path.2` and so
/// on.
std::vector<std::string> ask_admin_sockets(const std::string& path, const std::string& request);

}  // namespace msgr::tool
