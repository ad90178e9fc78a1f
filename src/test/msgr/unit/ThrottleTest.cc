#include <gtest/gtest.h>

#include "msg/async/dispatch/Throttle.h"
#include "test/msgr/unit/CountingWaiter.h"

namespace msgr::test {
namespace {

class Limits : public testing::Test {
 protected:
  const std::shared_ptr<CountingWaiter> first_ = std::make_shared<CountingWaiter>();
  const std::shared_ptr<CountingWaiter> second_ = std::make_shared<CountingWaiter>();
};

TEST_F(Limits, AThrottleCountsBytesAndMessages) {
  Throttle throttle(10, 3);
  EXPECT_TRUE(throttle.try_take(4, first_));
  EXPECT_TRUE(throttle.try_take(6, first_));
  EXPECT_TRUE(throttle.try_take(0, first_));
  EXPECT_FALSE(throttle.try_take(0, first_));
  throttle.give_back(0);
  EXPECT_EQ(first_->wakes, 1);
  EXPECT_FALSE(throttle.try_take(1, first_));
}

TEST_F(Limits, AnOversizeMessageGoesAloneAndSmallOnesCannotOvertakeIt) {
  Throttle throttle(10, 0);
  EXPECT_TRUE(throttle.try_take(1, second_));
  EXPECT_FALSE(throttle.try_take(100, first_));
  EXPECT_FALSE(throttle.try_take(1, second_));
  throttle.give_back(1);
  EXPECT_EQ(first_->wakes, 1);
  EXPECT_FALSE(throttle.try_take(1, second_));
  EXPECT_TRUE(throttle.try_take(100, first_));
  EXPECT_EQ(second_->wakes, 0);
  throttle.give_back(100);
  EXPECT_EQ(second_->wakes, 1);
}

TEST_F(Limits, TheNextInLineIsWokenWhenTheFirstTakesOrLeaves) {
  for (const bool leaves : {true, false}) {
    Throttle throttle(10, 0);
    EXPECT_TRUE(throttle.try_take(10, first_));
    EXPECT_FALSE(throttle.try_take(5, first_));
    EXPECT_FALSE(throttle.try_take(5, second_));
    throttle.give_back(10);
    second_->wakes = 0;
    if (leaves) {
      throttle.leave(first_);
    } else {
      EXPECT_TRUE(throttle.try_take(5, first_));
    }
    EXPECT_EQ(second_->wakes, 1);
    EXPECT_TRUE(throttle.try_take(5, second_));
  }
}

TEST_F(Limits, DemandShowsWhetherTheLineIsStuck) {
  Throttle throttle(10, 0);
  EXPECT_TRUE(throttle.try_take(10, first_));
  EXPECT_FALSE(throttle.demand().awaited);
  EXPECT_FALSE(throttle.try_take(5, second_));
  const protocol::Demand before = throttle.demand();
  EXPECT_TRUE(before.awaited);
  throttle.set_limits(15, 0);
  EXPECT_EQ(second_->wakes, 1);
  EXPECT_FALSE(throttle.demand().awaited);
  EXPECT_TRUE(throttle.try_take(5, second_));
  EXPECT_GT(throttle.demand().turns, before.turns);
  EXPECT_EQ(throttle.demand().holders, 2U);
}

}  // namespace
}  // namespace msgr::test
