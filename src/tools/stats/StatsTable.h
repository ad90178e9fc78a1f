#pragma once

#include <optional>

#include "tools/common/StatsSample.h"

namespace msgr::tool {

struct TableOptions {
  size_t max_connections = 0;
  /// If set, the table shows rates and latencies over this time since `before`, and not totals.
  std::optional<Duration> interval{};
};

/// The lines that show one messenger. `before` is the same one a moment earlier.
std::string stats_table(const MessengerSample& now, const MessengerSample& before,
                        const TableOptions& options);

}  // namespace msgr::tool
