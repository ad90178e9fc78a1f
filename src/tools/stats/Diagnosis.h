#pragma once

#include <optional>

#include "tools/common/StatsSample.h"

namespace msgr::tool {

/// One reason for being slow.
struct Finding {
  std::string headline;  ///< A few words.
  std::string detail{};
};

std::optional<Finding> diagnose_worker(const MessengerSample& messenger, size_t worker);

/// Why the connection is slow, gravest first. `before` is its stats a moment earlier.
std::vector<Finding> diagnose(const MessengerSample& messenger, const ConnectionSample& connection,
                              const ConnectionStats& before);

}  // namespace msgr::tool
