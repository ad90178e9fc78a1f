#include "msg/async/admin/CommandWire.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cstdint>

namespace msgr::monitoring {

Result<CommandRequest> parse_command(std::string_view line) {
  if (line.ends_with('\r')) {
    line.remove_suffix(1);
  }
  std::vector<std::string> words(1);
  for (size_t at = 0; at < line.size(); ++at) {
    if (line[at] == ' ') {
      words.emplace_back();
    } else if (line[at] != '%') {
      words.back() += line[at];
    } else {
      const std::string_view digits = line.substr(at + 1, 2);
      uint8_t byte = 0;
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
      if (end - digits.data() != 2) {
        return Error(Errc::malformed, "in a command, two hexadecimal digits must follow each %");
      }
      words.back() += static_cast<char>(byte);
      at += 2;
    }
  }
  if (words.size() < 3 || (words[1] != "text" && words[1] != "json")) {
    return Error(Errc::malformed, "send: command text NAME ARGUMENT..., or json in place of text");
  }
  return CommandRequest{words[1] == "json", words[2], {words.begin() + 3, words.end()}};
}

std::string encode_reply(const CommandReply& reply) {
  constexpr std::array kStatuses = {"ok", "failed", "absent"};
  return fmt::format("{} {}\n{}", kStatuses.at(static_cast<size_t>(reply.status)),
                     reply.body.size(), reply.body);
}

}  // namespace msgr::monitoring
