#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "msg/Error.h"

namespace msgr::tool {

/// Sends `request` to the admin socket at `path`. Returns the reply, or throws std::runtime_error.
std::string ask_admin_socket(const std::string& path, const std::string& request);

/// The same, and then also to the sockets that the same process has at `path.1`, `path.2` and so
/// on.
std::vector<std::string> ask_admin_sockets(const std::string& path, const std::string& request);

struct AdminReply {
  size_t messenger = 0;
  std::string text{};  ///< As it came, even if it is a refusal.
  Error error{};
};

/// Sends a command to the same sockets, or `only` to that of one messenger. It throws only if
/// `path` cannot be dialled: one messenger's failure does not keep the command from the others.
std::vector<AdminReply> command_admin_sockets(const std::string& path, const std::string& request,
                                              std::optional<size_t> only,
                                              std::chrono::seconds patience);

}  // namespace msgr::tool
