#pragma once

#include <cstdint>

#include "msg/Policy.h"

namespace msgr::test {

/// For one message, sent and received.
struct Costs {
  double allocations = 0;  ///< At both ends together, make_message() included.
  double locks = 0;
  double doorbells = 0;
  double send_completions = 0;
};

/// Bounces 64-byte messages between two messengers, 64 at a time, over the verbs stand-in. They
/// share one polling worker, so the batches are the same however slowly it runs.
Costs count_costs(uint64_t messages, const Policy& client, const Policy& server);

}  // namespace msgr::test
