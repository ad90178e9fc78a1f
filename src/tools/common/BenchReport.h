#pragma once

#include <cstdint>
#include <string>

#include "msg/Error.h"
#include "tools/common/SizeMix.h"

namespace msgr::tool {

/// What a run of `msgr bench` is to do.
struct BenchPlan {
  std::string op;  ///< `send`, `call`, `stream`, `put` or `get`.
  SizeMix sizes;
  uint64_t depth = 0;  ///< On each connection.
  uint64_t count = 0;  ///< On all connections together.
  uint64_t connections = 0;
  bool verify = false;
  bool queued = false;
};

/// What came of it. docs/command.md explains the fields.
struct BenchReport {
  BenchPlan plan;
  std::string stack;
  bool lossy = true;
  bool secure = false;
  uint64_t completed = 0;
  uint64_t errors = 0;
  uint64_t reconnects = 0;
  uint64_t copied_bytes = 0;
  double seconds = 0;
  double ops_per_s = 0;
  double bytes_per_s = 0;
  double p50_us = 0;
  double p99_us = 0;
  Error error;
};

}  // namespace msgr::tool
