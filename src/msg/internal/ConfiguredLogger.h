#pragma once

#include "msg/Config.h"
#include "msg/Log.h"

namespace msgr {

/// A logger that writes to `sink` at the level of the option ms_log_level.
inline Logger make_logger(LogSink sink, const Config& config) {
  LogLevel level = LogLevel::debug;
  while (to_string(level) != config.get("ms_log_level")) {
    level = static_cast<LogLevel>(static_cast<int>(level) + 1);
  }
  return Logger(std::move(sink), level);
}

}  // namespace msgr
