#pragma once

#include <algorithm>
#include <vector>

#include "msg/Time.h"

namespace msgr::tool {

/// In microseconds, and 0 if there is no sample. Reorders the samples.
inline double percentile_us(std::vector<Duration>& latencies, size_t percent) {
  if (latencies.empty()) {
    return 0;
  }
  const auto place =
      latencies.begin() + static_cast<ptrdiff_t>((latencies.size() * percent - 1) / 100);
  std::ranges::nth_element(latencies, place);
  return std::chrono::duration<double, std::micro>(*place).count();
}

}  // namespace msgr::tool
