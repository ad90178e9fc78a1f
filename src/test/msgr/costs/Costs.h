#pragma once

#include <cstddef>
#include <cstdint>

namespace msgr::test {

/// For one message, sent and received.
struct Costs {
  double allocations = 0;  ///< At both ends together, make_message() included.
  double locks = 0;
  double doorbells = 0;
  double send_completions = 0;
};

struct Traffic {
  uint64_t messages = 64'000;
  /// Each message's data has a size in this range.
  size_t min_bytes = 64;
  size_t max_bytes = 64;
  bool lossy = true;
  /// Both ends have a throttle for their peer's type, which never fills.
  bool throttled = false;
  bool queued = false;
  /// Each message has a tag and an expiry, as a call's request has.
  bool tagged = false;
};

/// Bounces messages between two messengers, 64 at a time, over the verbs stand-in. They share one
/// worker, and the dispatch threads take turns with it, so the batches are the same however slowly
/// they run.
Costs count_costs(const Traffic& traffic);

}  // namespace msgr::test
