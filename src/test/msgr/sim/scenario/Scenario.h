#pragma once

#include <cstdint>
#include <string>

#include "test/msgr/sim/oracle/Paths.h"

namespace msgr::sim {

/// How much a run, or many, put the messengers through.
struct Tally {
  Tally& operator+=(const Tally& other);

  uint64_t messages = 0;
  uint64_t sockets = 0;
  uint64_t reconnects = 0;
  uint64_t races = 0;
  uint64_t restarts = 0;
  PathCounts paths{};
};

struct Verdict {
  std::string failure;  ///< Empty if every promise was kept.
  uint64_t fingerprint = 0;
  Tally tally;
};

/// Makes up a cluster, a workload and faults from `seed`, runs them, heals everything, and has
/// the oracle judge. With `tracing`, prints each step.
Verdict run_scenario(uint64_t seed, bool tracing = false);

}  // namespace msgr::sim
