#pragma once

// A command and its reply, as they cross the admin socket; see docs/monitoring.md.

#include <chrono>
#include <string>
#include <vector>

#include "msg/Error.h"

namespace msgr::monitoring {

inline constexpr std::string_view kCommandPrefix = "command ";
inline constexpr size_t kMaxCommandBytes = size_t{64} << 10U;
/// For sending a request, and for reading a reply.
inline constexpr std::chrono::seconds kAdminClientTime{5};

struct CommandRequest {
  bool json = false;
  std::string name{};
  std::vector<std::string> arguments{};
};

struct CommandReply {
  enum class Status {
    ok,
    failed,
    absent,  ///< This messenger has no such command or connection, but another may.
  };

  Status status = Status::ok;
  std::string body{};
};

/// `line` has no newline.
Result<CommandRequest> parse_command(std::string_view line);
std::string encode_reply(const CommandReply& reply);

}  // namespace msgr::monitoring
