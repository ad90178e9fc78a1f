#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "msg/async/SendAccount.h"
#include "msg/async/protocol/SendWatch.h"
#include "test/msgr/unit/CountingWaiter.h"

namespace msgr::test {
namespace {

constexpr uint64_t kBudgetBytes = uint64_t{1} << 30U;

struct BudgetUser {
  explicit BudgetUser(SendBudget& budget) : account(budget, kBudgetBytes) {}

  SendAccount account;
  std::shared_ptr<CountingWaiter> waiter = std::make_shared<CountingWaiter>();
};

class SharedSendBudget : public testing::Test {
 protected:
  BudgetUser& add() { return users_.emplace_back(budget_); }

  SendBudget budget_{kBudgetBytes};
  std::deque<BudgetUser> users_;
};

TEST_F(SharedSendBudget, OneConnectionCannotTakeTheLastQuarter) {
  BudgetUser& greedy = add();
  while (!greedy.account.take({1 << 20})) {
  }
  EXPECT_EQ(budget_.bytes(), kBudgetBytes / 4 * 3);
}

TEST_F(SharedSendBudget, NoCrowdOfAbsentPeersExceedsItOrStopsOneWithASocket) {
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    SendBudget budget(kBudgetBytes);
    std::deque<BudgetUser> absent;
    std::mt19937_64 dice(seed);
    while (absent.size() < 50 * seed) {
      const uint64_t size = uint64_t{1} << (16 + dice() % 13);
      for (BudgetUser& user = absent.emplace_back(budget); !user.account.take({size});) {
      }
    }
    EXPECT_LE(budget.bytes(), kBudgetBytes + absent.size() * budget.floor_bytes()) << seed;
    BudgetUser present(budget);
    present.account.set_connected(true);
    EXPECT_FALSE(present.account.take({kBudgetBytes / 2})) << seed;
  }
}

TEST_F(SharedSendBudget, TheOverdraftIsBoundedAndALostSocketGivesItBack) {
  ASSERT_FALSE(add().account.take({kBudgetBytes}));
  BudgetUser& frozen = add();
  BudgetUser& next = add();
  frozen.account.set_connected(true);
  next.account.set_connected(true);
  ASSERT_FALSE(frozen.account.take({kBudgetBytes / 4}));
  EXPECT_TRUE(frozen.account.take({1 << 20}));
  EXPECT_TRUE(next.account.take({1 << 20}));
  EXPECT_FALSE(next.account.finds_room(next.waiter));
  frozen.account.set_connected(false);
  EXPECT_TRUE(next.account.finds_room(next.waiter));
  EXPECT_FALSE(next.account.take({1 << 20}));
}

TEST_F(SharedSendBudget, FreedRoomWakesOneWaiterAndEachPassesItOn) {
  BudgetUser& holder = add();
  ASSERT_FALSE(holder.account.take({kBudgetBytes}));
  for (int count = 0; count < 100; ++count) {
    BudgetUser& user = add();
    ASSERT_TRUE(user.account.take({1 << 20}));
    ASSERT_FALSE(user.account.finds_room(user.waiter));
  }
  holder.account.give_back({1 << 19});
  EXPECT_EQ(users_[1].waiter->wakes, 0);
  holder.account.give_back({1 << 19});
  for (size_t i = 1; i < 100; ++i) {
    ASSERT_EQ(std::pair(users_[i].waiter->wakes, users_[i + 1].waiter->wakes), std::pair(1, 0));
    if (i % 2 == 0) {
      users_[i].account.stop_waiting(users_[i].waiter);
    } else {
      ASSERT_TRUE(users_[i].account.finds_room(users_[i].waiter));
      budget_.pass_on();
    }
  }
}

TEST(SendWatch, OnlyAWholeTimeoutOfFruitlessLooksIsAStall) {
  using Peer = protocol::SendWatch::Peer;
  protocol::SendWatch watch(std::chrono::seconds(20));
  watch.start({});
  EXPECT_EQ(watch.look(watch.next_look()), Peer::reading);
  // Our own standstill counts as one look.
  EXPECT_EQ(watch.look(watch.next_look() + std::chrono::hours(1)), Peer::quiet);
  EXPECT_EQ(watch.look(watch.next_look()), Peer::quiet);
  EXPECT_EQ(watch.look(watch.next_look()), Peer::quiet);
  EXPECT_EQ(watch.look(watch.next_look()), Peer::stalled);
  watch.on_progress();
  EXPECT_EQ(watch.look(watch.next_look()), Peer::reading);
}

}  // namespace
}  // namespace msgr::test
