#pragma once

// What came of `msgr selftest`. docs/command.md explains the fields.

#include <optional>
#include <string>
#include <vector>

#include "msg/Connection.h"
#include "tools/common/PortCounters.h"

namespace msgr::tool {

struct StepReport {
  std::string name{};
  std::string stack{};
  uint64_t completed = 0;
  uint64_t bytes = 0;  ///< In both directions together.
  double seconds = 0;
  uint64_t copied_bytes = 0;
  std::optional<uint64_t> server_copied_bytes{};
  Error error{};

  double per_second(uint64_t amount) const {
    return seconds > 0 ? static_cast<double>(amount) / seconds : 0;
  }
};

struct RoundTrip {
  double p50_us = 0;
  double p99_us = 0;
};

struct SelftestReport {
  std::string server_version{};  ///< Empty unless `msgr serve` has answered.
  ConnectionInfo connection{};   ///< The first one.
  std::vector<StepReport> steps{};
  std::optional<RoundTrip> round_trip{};
  PortCounters retransmissions{};
  PortCounters server_retransmissions{};
  /// Whatever limits the meaning of a pass.
  std::vector<std::string> notes{};
  Error error{};
};

}  // namespace msgr::tool
