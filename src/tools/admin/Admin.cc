// `msgr admin`.

#include "tools/admin/Admin.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <utility>

#include "tools/common/AdminClient.h"
#include "tools/common/CommonArguments.h"
#include "tools/common/Json.h"

namespace msgr::tool {
namespace {

/// One messenger's.
struct CommandAnswer {
  size_t messenger;
  std::string status;
  std::string body;
};

std::string command_request(const AdminArguments& arguments) {
  std::string line = arguments.json ? "command json" : "command text";
  for (const std::string& word : arguments.words) {
    line += ' ';
    for (const char letter : word) {
      const auto byte = static_cast<unsigned char>(letter);
      line += byte > ' ' && byte != '%' ? std::string(1, letter) : fmt::format("%{:02x}", byte);
    }
  }
  return arguments.words.empty() ? line + " help" : line;
}

CommandAnswer read_answer(const AdminReply& reply) {
  const auto failure = [&](std::string_view reason) {
    return CommandAnswer{reply.messenger, "failed", std::string(reason)};
  };
  if (reply.error) {
    return failure(reply.error.message());
  }
  const std::string_view head = std::string_view(reply.text).substr(0, reply.text.find('\n'));
  if (head.starts_with("error: send one line")) {
    return failure("the daemon is too old for msgr admin, which needs its msgr to be 0.2 or later");
  }
  if (constexpr std::string_view kRefusal = "error: "; head.starts_with(kRefusal)) {
    return failure(head.substr(kRefusal.size(), 200));
  }
  const std::string body = reply.text.substr(std::min(head.size() + 1, reply.text.size()));
  for (const char* status : {"ok", "failed", "absent"}) {
    if (head == fmt::format("{} {}", status, body.size())) {
      return {reply.messenger, status, body};
    }
  }
  return failure(
      "the answer is cut short, so the command may or may not have run; or this is not a msgr "
      "admin socket");
}

/// Safe on a terminal, with its newlines and tabs kept.
std::string printable_lines(std::string_view text) {
  std::string lines;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find_first_of("\n\t"));
    lines += printable(part);
    lines += part.size() < text.size() ? text[part.size()] : '\n';
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return lines;
}

bool all_alike(const std::vector<CommandAnswer>& answers) {
  return std::ranges::all_of(
      answers, [&](const CommandAnswer& each) { return each.body == answers[0].body; });
}

/// Messengers are named only if they differ.
Error print_answers(const std::vector<CommandAnswer>& answers, bool json) {
  std::string text;
  if (json) {
    std::vector<std::string> bodies(answers.size());
    std::ranges::transform(answers, bodies.begin(), &CommandAnswer::body);
    const std::optional<std::string> merged = merge_stats(bodies);
    if (!merged) {
      return {Errc::malformed, "the answer is not the JSON of a msgr admin socket"};
    }
    text = *merged + "\n";
  } else if (all_alike(answers)) {
    text = printable_lines(answers[0].body);
  } else {
    for (const CommandAnswer& each : answers) {
      text += fmt::format("{}messenger {}:\n{}", text.empty() ? "" : "\n", each.messenger,
                          printable_lines(each.body));
    }
  }
  return std::fputs(text.c_str(), stdout) < 0 ? Error::from_errno(errno, "cannot write the output")
                                              : Error();
}

Error as_error(const std::vector<CommandAnswer>& failures, bool of_all) {
  if (of_all && all_alike(failures)) {
    return {Errc::application, failures[0].body};
  }
  std::vector<std::string> reasons;
  reasons.reserve(failures.size());
  for (const CommandAnswer& each : failures) {
    reasons.push_back(fmt::format("messenger {}: {}", each.messenger, each.body));
  }
  return {Errc::application, fmt::to_string(fmt::join(reasons, "; "))};
}

}  // namespace

std::vector<std::string> take_admin_words(std::vector<const char*>& command_line) {
  std::vector<std::string> words;
  if (command_line.size() < 2 || command_line[1] != std::string_view("admin")) {
    return words;
  }
  std::vector<const char*> rest = {command_line[0], command_line[1]};
  bool has_path = false;
  bool flags_ended = false;
  for (size_t i = 2; i < command_line.size(); ++i) {
    const std::string_view word = command_line[i];
    const std::string_view flag = word.substr(0, word.find('='));
    const bool has_value = flag == "--messenger" || flag == "--timeout";
    if (!flags_ended && word == "--") {
      flags_ended = true;
    } else if (!flags_ended &&
               (has_value || word == "--json" || (words.empty() && word.starts_with('-')))) {
      rest.push_back(command_line[i]);
      if (has_value && flag == word && i + 1 < command_line.size()) {
        rest.push_back(command_line[++i]);
      }
    } else if (std::exchange(has_path, true)) {
      words.emplace_back(word);
    } else {
      rest.push_back(command_line[i]);
    }
  }
  command_line = std::move(rest);
  return words;
}

Error admin(const AdminArguments& arguments) {
  const std::chrono::seconds patience(parse_count("--timeout", arguments.timeout, 1'000'000));
  std::optional<size_t> only;
  if (!arguments.messenger.empty()) {
    only = parse_count("--messenger", arguments.messenger, 63, 0);
  }
  std::vector<CommandAnswer> done;
  std::vector<CommandAnswer> failed;
  std::vector<CommandAnswer> absent;
  for (const AdminReply& reply :
       command_admin_sockets(arguments.path, command_request(arguments), only, patience)) {
    CommandAnswer answer = read_answer(reply);
    auto& kind = answer.status == "ok" ? done : answer.status == "failed" ? failed : absent;
    kind.push_back(std::move(answer));
  }
  if (done.empty() && failed.empty()) {
    return absent.empty()
               ? Error(Errc::invalid_argument, fmt::format("the daemon at '{}' has no messenger {}",
                                                           arguments.path, arguments.messenger))
               : as_error(absent, true);
  }
  const Error unprinted = done.empty() ? Error() : print_answers(done, arguments.json);
  return failed.empty() ? unprinted : as_error(failed, done.empty());
}

}  // namespace msgr::tool
