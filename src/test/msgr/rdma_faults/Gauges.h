#pragma once

// What the process holds of the RDMA device, by the word of the kernel or the stand-in and not of
// the stack under test. Each program links one implementation.

#include <cstdint>

namespace msgr::test::gauges {

uint64_t queue_pairs();
/// Registered memory, and what the device pins for its queues.
uint64_t pinned_bytes();
/// Verbs objects of every kind.
uint64_t objects();
uint64_t receiver_not_ready_events();

/// Makes RLIMIT_MEMLOCK bind this thread and those that it starts, or stops doing so.
void enforce_locked_memory_limit(bool enforce);

/// How many connections the churn test opens and closes.
int churn_cycles();

}  // namespace msgr::test::gauges
