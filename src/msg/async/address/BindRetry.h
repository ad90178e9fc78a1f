#pragma once

#include <chrono>
#include <optional>

#include "msg/async/address/BindPlan.h"

namespace msgr {

/// Makes bind() wait for an address, as ms_bind_retry_count and ms_bind_retry_delay ask.
class BindRetry {
 public:
  BindRetry(const Config& config, const Logger& log);

  /// Call it when binding `plan` has failed. If another try is due, it sleeps a moment and returns
  /// no error. Otherwise it returns the error to report.
  Error wait_after(const Error& failure, const BindPlan& plan);

 private:
  const Logger& log_;
  bool asked_for_ = false;
  std::chrono::duration<double> patience_{};
  std::optional<std::chrono::steady_clock::time_point> first_failure_;
};

}  // namespace msgr
