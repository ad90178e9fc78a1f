#pragma once

#include <algorithm>
#include <stdexcept>

#include "msg/async/uring/UringStack.h"

namespace msgr::test {

/// What a crowded worker does.
inline constexpr uring::Tuning kBatching{.always_batch = true};

/// Every queue is too short, every socket begins in multishot, and long sends lend their memory.
inline constexpr uring::Tuning kStarved{.submission_entries = 2,
                                        .completion_entries = 2,
                                        .buffers = 8,
                                        .always_batch = true,
                                        .reads_before_multishot = 0,
                                        .zero_copy = uring::ZeroCopy::always,
                                        .linger = std::chrono::milliseconds(20)};

/// The stack's metric `uring_NAME`.
inline uint64_t uring_metric(const NetworkStack& stack, const std::string& name) {
  const std::vector<StackMetric> metrics = stack.stats().metrics;
  const auto found = std::ranges::find(metrics, "uring_" + name, &StackMetric::name);
  if (found == metrics.end()) {
    throw std::logic_error("the stack has no metric uring_" + name);
  }
  return found->value;
}

}  // namespace msgr::test
