// The costs that carry over to a real card, counted and not timed.

#include <gtest/gtest.h>

#include <mutex>

#include "msg/Message.h"
#include "test/msgr/costs/Costs.h"
#include "test/msgr/costs/Meter.h"

namespace msgr::test {
namespace {

/// For a timer that happens to run meanwhile. One more of anything for each batch is 15 times this.
constexpr double kStray = 0.001;

void expect_cheap(const Costs& costs, double allocations = 0) {
  EXPECT_LE(costs.allocations, allocations + kStray);
  EXPECT_LE(costs.locks, 2.0 / 64 + kStray) << "only the look at the descriptors, once a turn";
  EXPECT_GT(costs.doorbells, 0);
  EXPECT_LE(costs.doorbells, 0.1);
  EXPECT_GT(costs.send_completions, 0);
  EXPECT_LE(costs.send_completions, 0.1);
}

TEST(Costs, ASmallMessageTakesNoAllocationNoLockAndAShareOfADoorbell) {
  expect_cheap(count_costs({}));
  expect_cheap(count_costs({.lossy = false}));
}

TEST(Costs, ATagAndAnExpiryAddNoAllocation) {
  expect_cheap(count_costs({.messages = 12'800, .lossy = false, .tagged = true}));
}

TEST(Costs, MixedSmallSizesTakeAnAllocationOnlyWhereTheyOutgrowAnEnvelope) {
  expect_cheap(count_costs({.min_bytes = 0, .max_bytes = 256}), 0.6);
}

TEST(Costs, APageTakesTwoLocksOfItsOwnWorkerAndAThrottleAddsNothing) {
  for (const bool throttled : {false, true}) {
    const Costs costs = count_costs(
        {.messages = 12'800, .min_bytes = 4096, .max_bytes = 4096, .throttled = throttled});
    EXPECT_LE(costs.allocations, 0.75) << "for batches, and none for a message";
    EXPECT_LE(costs.locks, 2.5);
  }
}

TEST(Costs, QueuedDispatchAddsOneLock) {
  const Costs costs = count_costs({.messages = 12'800, .queued = true});
  EXPECT_LE(costs.allocations, 0.2);
  EXPECT_GE(costs.locks, 1);
  EXPECT_LE(costs.locks, 1.5) << "with those of each batch's wake-ups";
}

TEST(Costs, TheMeterSeesAllocationsAndLocks) {
  const Reading before = read_meter();
  const MessagePtr message = make_message(1);
  message->data = Buffer::allocate(1000);
  std::mutex mutex;
  const std::lock_guard lock(mutex);
  EXPECT_GT(read_meter().allocations, before.allocations);
  EXPECT_EQ(read_meter().locks, before.locks + 1);
}

}  // namespace
}  // namespace msgr::test
