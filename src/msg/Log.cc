#include "msg/Log.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <chrono>
#include <mutex>
#include <utility>

#include "msg/os/LineWriter.h"

namespace msgr {
namespace {

constexpr double kBurstLines = 50;
constexpr double kLinesPerSecond = 5;

/// The length of the printable UTF-8 character that starts `text`, or 0 if there is none.
size_t printable_prefix(std::string_view text) {
  namespace utf = boost::locale::utf;
  auto next = text.begin();
  const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
  const bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
  const bool breaks_or_reorders =
      (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  const bool safe = utf::is_valid_codepoint(point) && !control && !breaks_or_reorders;
  return safe ? static_cast<size_t>(next - text.begin()) : 0;
}

void write_to_stderr(LogLevel level, std::string_view line) {
  // Shared by every logger, as the descriptor is. It has no destructor, so it works during exit.
  static constinit LineWriter standard_error(STDERR_FILENO);
  standard_error.write(fmt::format("msgr {}: {}\n", to_string(level), line));
}

}  // namespace

std::string_view to_string(LogLevel level) {
  constexpr std::array<std::string_view, 4> kNames = {"debug", "info", "warning", "error"};
  return kNames.at(static_cast<size_t>(level));
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t length = printable_prefix(text);
    if (length == 0) {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else {
      out += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

struct Logger::State {
  struct Allowance {
    double lines = kBurstLines;
    std::chrono::steady_clock::time_point refilled = std::chrono::steady_clock::now();
    size_t left_out = 0;

    bool take() {
      const auto now = std::chrono::steady_clock::now();
      const std::chrono::duration<double> passed = now - std::exchange(refilled, now);
      lines = std::min(kBurstLines, lines + passed.count() * kLinesPerSecond);
      if (lines < 1) {
        ++left_out;
        return false;
      }
      lines -= 1;
      return true;
    }
  };

  std::atomic<LogLevel> threshold;
  LogSink sink;
  std::mutex mutex;
  std::array<Allowance, 4> allowances;
};

Logger::Logger(LogSink sink, LogLevel threshold)
    : state_(std::make_shared<State>()), threshold_(&state_->threshold) {
  set_threshold(threshold);
  state_->sink = sink ? std::move(sink) : write_to_stderr;
}

void Logger::write(LogLevel level, std::string_view text) const {
  if (!enabled(level)) {
    return;
  }
  const std::lock_guard lock(state_->mutex);
  State::Allowance& allowance = state_->allowances.at(static_cast<size_t>(level));
  if (level != LogLevel::debug && !allowance.take()) {
    return;
  }
  std::string line = printable(text);
  if (const size_t left_out = std::exchange(allowance.left_out, 0); left_out > 0) {
    line += fmt::format(" ({} earlier lines left out)", left_out);
  }
  state_->sink(level, line);
}

}  // namespace msgr
