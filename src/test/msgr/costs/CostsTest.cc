// The costs that carry over to a real card, counted and not timed.

#include <gtest/gtest.h>

#include <mutex>

#include "msg/Message.h"
#include "test/msgr/costs/Costs.h"
#include "test/msgr/costs/Meter.h"

namespace msgr::test {
namespace {

constexpr uint64_t kMessages = 64'000;
/// For a timer that happens to run meanwhile. One more of anything for each batch is 15 times this.
constexpr double kStray = 0.001;

void expect_cheap(const Costs& costs) {
  EXPECT_LE(costs.allocations, 2 + kStray);
  EXPECT_LE(costs.locks, 2.0 / 64 + kStray) << "only the look at the descriptors, once a turn";
  EXPECT_GT(costs.doorbells, 0);
  EXPECT_LE(costs.doorbells, 0.1);
  EXPECT_GT(costs.send_completions, 0);
  EXPECT_LE(costs.send_completions, 0.1);
}

TEST(Costs, ALossyMessageTakesAtMostOneAllocationAtEachEndNoLockAndAShareOfADoorbell) {
  expect_cheap(count_costs(kMessages, Policy::lossy_client(), Policy::stateless_server()));
}

TEST(Costs, ALosslessOneTakesNoMore) {
  expect_cheap(count_costs(kMessages, Policy::lossless_client(), Policy::stateful_server()));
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
