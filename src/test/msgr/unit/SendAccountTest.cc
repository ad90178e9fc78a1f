#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "msg/async/dispatch/SendAccount.h"
#include "msg/async/protocol/SendWatch.h"
#include "test/msgr/unit/CountingWaiter.h"
#include "test/msgr/unit/OnWorker.h"

namespace msgr::test {
namespace {

constexpr uint64_t kBudgetBytes = uint64_t{1} << 30U;

struct BudgetUser {
  explicit BudgetUser(SendBudget& budget) : account(budget, kBudgetBytes, weak_waiter) {}

  void set_connected(bool connected) { account.set_connected(connected); }
  bool finds_room() { return account.finds_room(); }

  std::shared_ptr<CountingWaiter> waiter = std::make_shared<CountingWaiter>();
  std::weak_ptr<RoomWaiter> weak_waiter = waiter;
  SendAccount account;
};

class SharedSendBudget : public testing::Test {
 protected:
  BudgetUser& add() { return users_.emplace_back(budget_); }

  SendBudget budget_{kBudgetBytes};
  std::deque<BudgetUser> users_;
};

TEST_F(SharedSendBudget, IdleWorkersLeasesNeitherShowNorCostOthersRoom) {
  for (size_t worker = 0; worker < 8; ++worker) {
    on_worker(worker, [&user = add()] {
      EXPECT_FALSE(user.account.take({1000}));
      user.account.give_back({1000});
    });
  }
  EXPECT_EQ(budget_.bytes(), 0U);
  BudgetUser& holder = add();
  ASSERT_FALSE(holder.account.take({1000}));
  BudgetUser& waiter = add();
  ASSERT_TRUE(waiter.account.take({kBudgetBytes}));
  ASSERT_FALSE(waiter.finds_room());
  on_worker(0, [&] { holder.account.give_back({1000}); });
  EXPECT_EQ(waiter.waiter->wakes, 1);
  EXPECT_TRUE(waiter.finds_room());
  EXPECT_FALSE(waiter.account.take({kBudgetBytes}));
}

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
    present.set_connected(true);
    EXPECT_FALSE(present.account.take({kBudgetBytes / 2})) << seed;
  }
}

TEST_F(SharedSendBudget, PeersThatOverdrawAndHangUpCannotGrowItWithoutBound) {
  ASSERT_FALSE(add().account.take({kBudgetBytes}));
  for (int count = 0; count < 100; ++count) {
    BudgetUser& user = add();
    user.set_connected(true);
    std::ignore = user.account.take({kBudgetBytes / 16});
    user.set_connected(false);
  }
  EXPECT_EQ(budget_.bytes(), kBudgetBytes + kBudgetBytes / 4);
}

TEST_F(SharedSendBudget, TheOverdraftGoesRoundInTurn) {
  constexpr SendAccount::Charge kMessage{kBudgetBytes / 4};
  ASSERT_FALSE(add().account.take({kBudgetBytes}));
  BudgetUser* holder = &add();
  BudgetUser* next = &add();
  holder->set_connected(true);
  next->set_connected(true);
  ASSERT_FALSE(holder->account.take(kMessage));
  ASSERT_TRUE(next->account.take(kMessage));
  ASSERT_FALSE(next->finds_room());
  for (int round = 0; round < 4; ++round, std::swap(holder, next)) {
    next->waiter->wakes = 0;
    holder->account.give_back(kMessage);
    ASSERT_GT(next->waiter->wakes, 0);
    ASSERT_TRUE(holder->account.take(kMessage)) << "it has just had its turn";
    ASSERT_FALSE(holder->finds_room());
    ASSERT_TRUE(next->finds_room());
    ASSERT_FALSE(next->account.take(kMessage));
  }
}

TEST_F(SharedSendBudget, OnlyAWaiterWithASocketCountsAgainstOthers) {
  BudgetUser& holder = add();
  BudgetUser& waiter = add();
  ASSERT_FALSE(waiter.account.take({1 << 20}));
  ASSERT_FALSE(holder.account.take({kBudgetBytes - (1 << 20)}));
  ASSERT_TRUE(waiter.account.take({1 << 20}));
  ASSERT_FALSE(waiter.finds_room());
  EXPECT_FALSE(holder.account.other_sockets_wait());
  waiter.set_connected(true);
  EXPECT_TRUE(holder.account.other_sockets_wait());
  EXPECT_FALSE(waiter.account.other_sockets_wait());
  waiter.account.stop_waiting();
  EXPECT_FALSE(holder.account.other_sockets_wait());
}

TEST_F(SharedSendBudget, FreedRoomWakesOneWaiterAndEachPassesItOn) {
  BudgetUser& holder = add();
  ASSERT_FALSE(holder.account.take({kBudgetBytes}));
  for (int count = 0; count < 100; ++count) {
    BudgetUser& user = add();
    ASSERT_TRUE(user.account.take({1 << 20}));
    ASSERT_FALSE(user.account.finds_room());
  }
  holder.account.give_back({1 << 19});
  EXPECT_EQ(users_[1].waiter->wakes, 0);
  holder.account.give_back({1 << 19});
  for (size_t i = 1; i < 100; ++i) {
    ASSERT_EQ(std::pair(users_[i].waiter->wakes, users_[i + 1].waiter->wakes), std::pair(1, 0));
    if (i % 2 == 0) {
      users_[i].account.stop_waiting();
    } else {
      ASSERT_TRUE(users_[i].account.finds_room());
      budget_.pass_on();
    }
  }
}

TEST(SendWatch, AStallTakesOneTimeoutOfFruitlessLooksOrThreeIfWeAreNotListening) {
  for (const bool deaf : {false, true}) {
    protocol::SendWatch watch(std::chrono::seconds(20));
    watch.start({});
    // Our own standstill counts as one look.
    ASSERT_FALSE(watch.look(TimePoint(std::chrono::hours(1)), false, deaf).stalled);
    int looks = 1;
    while (looks < 100 && !watch.look(watch.next_look(), false, deaf).stalled) {
      ++looks;
    }
    EXPECT_EQ(looks, deaf ? 12 : 4);
    watch.on_progress();
    EXPECT_FALSE(watch.look(watch.next_look(), false, deaf).stalled);
  }
}

TEST(SendWatch, AShortageFromBeforeOurOwnStandstillIsForgotten) {
  for (const bool stood_still : {false, true}) {
    protocol::SendWatch watch(std::chrono::seconds(20));
    watch.start({});
    watch.on_shortage();
    const TimePoint now = watch.next_look() + std::chrono::seconds(stood_still ? 25 : 0);
    EXPECT_EQ(watch.look(now, true, false).reader_short_of_room, !stood_still);
  }
}

TEST(SendWatch, APeerThatHasOnlyFilledItsBuffersIsNoReader) {
  protocol::SendWatch watch(std::chrono::seconds(20));
  watch.start({});
  for (const bool second_in_a_row : {false, true}) {
    watch.on_progress();
    watch.on_shortage();
    EXPECT_EQ(watch.look(watch.next_look(), false, false).reader_short_of_room, second_in_a_row);
  }
  watch.on_shortage();
  EXPECT_FALSE(watch.look(watch.next_look(), false, false).reader_short_of_room);
}

}  // namespace
}  // namespace msgr::test
