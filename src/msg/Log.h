#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "msg/Export.h"

namespace msgr {

enum class LogLevel { debug, info, warning, error };

MSGR_API std::string_view to_string(LogLevel level);

/// Receives one line, with no newline or other control character in it. It may be called on any
/// thread, but calls from one Logger never overlap. It must not call back into the library.
using LogSink = std::function<void(LogLevel, std::string_view line)>;

/// `text` with control characters and invalid UTF-8 written as `\xNN`: safe on a terminal, in a
/// log or as a JSON string's value.
MSGR_API std::string printable(std::string_view text);

/// Filters, escapes and rate-limits lines on their way to a sink. Copies share one limit.
/// Thread-safe.
class MSGR_API Logger {
 public:
  /// Without a sink, lines go to standard error. If that is not read fast enough, lines are
  /// dropped, and the next line that is written says how many.
  explicit Logger(LogSink sink = {}, LogLevel threshold = LogLevel::warning);

  bool enabled(LogLevel level) const {
    return level >= threshold_->load(std::memory_order_relaxed);
  }
  /// For all copies.
  void set_threshold(LogLevel threshold) const { *threshold_ = threshold; }

  /// So that a peer cannot flood the log, each level except debug is limited to a burst of 50
  /// lines, and then to 5 a second. The next line that is written says how many were dropped.
  void write(LogLevel level, std::string_view text) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::atomic<LogLevel>* threshold_;  // In `state_`.
};

}  // namespace msgr
