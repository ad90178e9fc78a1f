#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "msg/Export.h"

namespace msgr {

enum class LogLevel { debug, info, warning, error };

MSGR_API std::string_view to_string(LogLevel level);

/// Receives one line, with no newline or other control character in it. Any thread may call it,
/// but one logger makes one call at a time. It must not call back into the library.
using LogSink = std::function<void(LogLevel, std::string_view line)>;

/// `text` with control characters and invalid UTF-8 written as `\xNN`: safe on a terminal, in a
/// log or as a JSON string's value.
MSGR_API std::string printable(std::string_view text);

/// Filters, escapes and rate-limits lines on their way to a sink. Copies share one limit.
/// Thread-safe.
class MSGR_API Logger {
 public:
  /// Without a sink, lines go to standard error. Those that it has no room for are dropped, and the
  /// next that gets through says how many.
  explicit Logger(LogSink sink = {}, LogLevel threshold = LogLevel::warning);

  bool enabled(LogLevel level) const { return level >= threshold_; }

  /// Each level but debug passes a burst of 50 lines and then 5 a second, so that a peer cannot
  /// flood the log. The next line that passes says how many were left out.
  void write(LogLevel level, std::string_view text) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
  LogLevel threshold_;
};

}  // namespace msgr
