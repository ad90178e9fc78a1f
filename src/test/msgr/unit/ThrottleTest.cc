#include <gtest/gtest.h>

#include <array>
#include <random>

#include "msg/async/dispatch/Throttle.h"
#include "test/msgr/unit/CountingWaiter.h"
#include "test/msgr/unit/OnWorker.h"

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
  throttle.leave(first_);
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

TEST_F(Limits, AllWaitersThatFitAreWokenTogetherAndNobodyTakesTheirRoom) {
  const auto late = std::make_shared<CountingWaiter>();
  Throttle throttle(10, 0);
  EXPECT_TRUE(throttle.try_take(10, first_));
  EXPECT_FALSE(throttle.try_take(5, first_));
  EXPECT_FALSE(throttle.try_take(5, second_));
  throttle.give_back(10);
  EXPECT_EQ(first_->wakes, 1);
  EXPECT_EQ(second_->wakes, 1);
  EXPECT_FALSE(throttle.try_take(5, late));
  EXPECT_TRUE(throttle.try_take(5, second_));
  EXPECT_EQ(late->wakes, 0);
  throttle.leave(first_);
  EXPECT_EQ(late->wakes, 1);
  EXPECT_TRUE(throttle.try_take(5, late));
  EXPECT_EQ(throttle.demand().holders, 2U);
}

TEST_F(Limits, TheNextInLineIsWokenWhenTheFirstLeaves) {
  Throttle throttle(10, 0);
  EXPECT_TRUE(throttle.try_take(5, first_));
  EXPECT_FALSE(throttle.try_take(10, first_));
  EXPECT_FALSE(throttle.try_take(5, second_));
  throttle.leave(first_);
  EXPECT_EQ(second_->wakes, 1);
  EXPECT_TRUE(throttle.try_take(5, second_));
}

TEST_F(Limits, IdleWorkersLeasesCostOthersNoRoom) {
  constexpr uint64_t kBytes = 1 << 20;
  constexpr uint64_t kMessages = 256;
  for (const uint64_t size : {uint64_t{1}, kBytes / 128, 2 * kBytes}) {
    Throttle throttle(kBytes, kMessages);
    for (size_t worker = 0; worker < 8; ++worker) {
      on_worker(worker, [&] {
        EXPECT_TRUE(throttle.try_take(100, second_));
        throttle.give_back(100);
      });
    }
    EXPECT_EQ(throttle.demand().holders, 0U);
    uint64_t admitted = 0;
    while (throttle.try_take(size, first_)) {
      ++admitted;
    }
    EXPECT_EQ(admitted, std::clamp<uint64_t>(kBytes / size, 1, kMessages));
    on_worker(0, [&] { EXPECT_FALSE(throttle.try_take(1, second_)); });
    first_->wakes = 0;
    on_worker(1, [&] { throttle.give_back(size); });
    EXPECT_EQ(first_->wakes, 1);
  }
}

TEST_F(Limits, ALowerLimitAppliesToRoomThatWasLeased) {
  Throttle throttle(0, 6400);
  EXPECT_TRUE(throttle.try_take(1, first_));
  throttle.set_limits(0, 1);
  EXPECT_FALSE(throttle.try_take(1, first_));
}

TEST_F(Limits, RacingWorkersNeverHoldMoreThanTheLimitAndLoseNoRoom) {
  constexpr uint64_t kMessages = 128;
  struct Silent final : RoomWaiter {
    void wake() override {}
  };
  Throttle throttle(0, kMessages);
  std::atomic<uint64_t> held = 0;
  const auto take_and_give_back = [&](size_t seed) {
    const auto waiter = std::make_shared<Silent>();
    std::mt19937 random(seed);
    for (int round = 0; round < 300; ++round) {
      uint64_t own = 0;
      for (const uint64_t wanted = random() % 160; own < wanted && throttle.try_take(7, waiter);) {
        ++own;
        EXPECT_LE(++held, kMessages);
      }
      throttle.leave(waiter);
      for (; own > 0; --own) {
        --held;
        throttle.give_back(7);
      }
    }
  };
  {
    std::array<std::jthread, 4> workers;
    for (size_t i = 0; i < workers.size(); ++i) {
      workers[i] = on_worker(i, [&, i] { take_and_give_back(i); });
    }
  }
  uint64_t admitted = 0;
  while (throttle.try_take(7, first_)) {
    ++admitted;
  }
  EXPECT_EQ(admitted, kMessages);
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
