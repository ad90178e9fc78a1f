// `msgr stats`.

#include "tools/stats/ShowStats.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <sstream>

#include "tools/common/AdminClient.h"
#include "tools/common/CommonArguments.h"
#include "tools/common/Json.h"
#include "tools/common/Wakeup.h"
#include "tools/stats/StatsTable.h"

namespace msgr::tool {
namespace {

constexpr std::chrono::seconds kWatchInterval{1};
/// Even one table needs two readings, to tell what is stuck from what moves.
constexpr std::chrono::milliseconds kSecondReading{300};
/// The table picks its rows from at least this many connections.
constexpr size_t kConnectionsExamined = 1000;

Error strange_answer(const std::string& path) {
  return {Errc::malformed,
          fmt::format("cannot get stats from '{}': its answer is cut short, or it is not a msgr "
                      "admin socket",
                      path)};
}

/// Puts each metric's lines from all the pages together, under one heading.
std::optional<std::string> merge_pages(const std::vector<std::string>& pages) {
  constexpr std::string_view kEnd = "# EOF\n";
  std::map<std::string, std::string> families;
  for (const std::string& page : pages) {
    if (!page.starts_with("# HELP ") || !page.ends_with(kEnd)) {
      return std::nullopt;
    }
    std::istringstream lines(page.substr(0, page.size() - kEnd.size()));
    std::string* family = nullptr;
    bool first_of_its_kind = false;
    for (std::string line; std::getline(lines, line);) {
      if (family == nullptr || line.starts_with("# HELP ")) {
        // Keyed by the metric's name alone, since two stacks may give one name different help.
        family = &families[line.substr(0, line.find(' ', std::strlen("# HELP ")))];
        first_of_its_kind = family->empty();
      }
      if (first_of_its_kind || !line.starts_with('#')) {
        *family += printable(line) + "\n";
      }
    }
  }
  std::string merged;
  for (const auto& [heading, lines] : families) {
    merged += lines;
  }
  return merged;
}

Error emit(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    return Error::from_errno(errno, "cannot write the output");
  }
  return {};
}

/// On a terminal, a frame takes the place of the last and must not scroll.
std::string as_frame(std::string text) {
  winsize screen{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) != 0) {
    return text + "\n";
  }
  size_t end = 0;
  for (int line = 2; line < screen.ws_row && end < text.size(); ++line) {
    end = text.find('\n', end) + 1;
  }
  if (end > 0 && end < text.size()) {
    text = text.substr(0, end) + "(more than the window holds)\n";
  }
  return "\033[H\033[J" + text;
}

Error print_json(const StatsArguments& arguments, size_t connections) {
  const Wakeup wakeup;
  do {
    const std::optional<std::string> json =
        merge_stats(ask_admin_sockets(arguments.path, fmt::format("json {}", connections)));
    if (Error error = json ? emit(*json + "\n") : strange_answer(arguments.path)) {
      return error;
    }
  } while (arguments.watch && wakeup.sleep(kWatchInterval));
  return {};
}

struct Reading {
  Reading(const std::string& path, size_t connections) {
    for (const std::string& reply : ask_admin_sockets(path, fmt::format("json {}", connections))) {
      std::optional<MessengerSample> messenger = parse_stats(reply);
      if (!messenger) {
        strange_answer(path).check();
      }
      const size_t number = messenger->number;
      messengers[number] = *std::move(messenger);
    }
  }

  TimePoint time = std::chrono::steady_clock::now();
  std::map<size_t, MessengerSample> messengers;
};

Error print_tables(const StatsArguments& arguments, size_t connections) {
  const size_t examined = std::max(connections, kConnectionsExamined);
  const Wakeup wakeup;
  Reading before(arguments.path, examined);
  for (Duration pause = kSecondReading; wakeup.sleep(pause); pause = kWatchInterval) {
    Reading now(arguments.path, examined);
    const TableOptions options{
        connections, arguments.watch ? std::optional(now.time - before.time) : std::nullopt};
    std::string text;
    for (const auto& [number, messenger] : now.messengers) {
      text += text.empty() ? "" : "\n";
      text += stats_table(messenger, before.messengers[number], options);
    }
    if (Error error = emit(arguments.watch ? as_frame(text) : text); error || !arguments.watch) {
      return error;
    }
    before = std::move(now);
  }
  return {};
}

}  // namespace

Error show_stats(const StatsArguments& arguments) {
  const size_t connections = parse_count("--connections", arguments.connections, 1'000'000, 0);
  if (arguments.prometheus) {
    const std::optional<std::string> page =
        merge_pages(ask_admin_sockets(arguments.path, fmt::format("prometheus {}", connections)));
    return page ? emit(*page) : strange_answer(arguments.path);
  }
  return arguments.json ? print_json(arguments, connections) : print_tables(arguments, connections);
}

}  // namespace msgr::tool
