#pragma once

#include "msg/Config.h"
#include "msg/Log.h"

namespace msgr {

inline LogLevel log_level_of(const Config& config) {
  LogLevel level = LogLevel::debug;
  while (to_string(level) != config.get("ms_log_level")) {
    level = static_cast<LogLevel>(static_cast<int>(level) + 1);
  }
  return level;
}

inline Logger make_logger(LogSink sink, const Config& config) {
  return Logger(std::move(sink), log_level_of(config));
}

}  // namespace msgr
