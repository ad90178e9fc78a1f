#include <gtest/gtest.h>
#include <sys/resource.h>

#include <array>

#include "msg/async/dispatch/DispatchQueue.h"
#include "test/msgr/unit/CountingWaiter.h"

namespace msgr::test {
namespace {

/// Each message and event is a letter. Nothing runs until run(), which spells their order.
class Dispatching : public testing::Test {
 protected:
  static constexpr uint64_t kLimitBytes = 10'000;

  void SetUp() override {
    ASSERT_FALSE(
        queue_->start([this](MessagePtr message) { order_ += static_cast<char>(message->tid); }));
    Task hold = [this] { running_.wait(false); };
    ASSERT_TRUE(queue_->push_event(inboxes_.back(), hold));
  }
  void TearDown() override { run(); }

  void push(size_t inbox, std::string_view letters, uint16_t priority = kPriorityDefault,
            size_t bytes = 0) {
    MessageQueue messages;
    for (const char letter : letters) {
      Message& message = messages.push_back(make_message(0));
      message.tid = static_cast<unsigned char>(letter);
      message.priority = priority;
      message.data = Buffer::allocate(bytes);
    }
    queue_->push(inboxes_.at(inbox), std::move(messages));
  }

  bool push_event(size_t inbox, char letter) {
    Task event = [this, letter] { order_ += letter; };
    return queue_->push_event(inboxes_.at(inbox), event);
  }

  std::string run() {
    running_ = true;
    running_.notify_all();
    queue_->finish();
    queue_->wait_until_stopped();
    return order_;
  }

  const std::shared_ptr<DispatchQueue> queue_ = std::make_shared<DispatchQueue>(kLimitBytes);
  std::array<Inbox, 3> inboxes_;
  std::atomic<bool> running_ = false;
  std::string order_;
};

TEST_F(Dispatching, PriorityComesFirstAndThenConnectionsTakeTurns) {
  push(0, "xy", kPriorityLow);
  push(0, "abc");
  push(1, "12");
  push(1, "!", 1000);
  EXPECT_EQ(run(), "!a1b2cxy");
  EXPECT_EQ(queue_->bytes() + queue_->messages(), 0U);
  EXPECT_FALSE(push_event(0, 'E'));
}

TEST_F(Dispatching, AnEventKeepsItsPlaceAmongItsConnectionsMessages) {
  push(0, "ab", kPriorityLow);
  push_event(0, 'E');
  push(0, "c", kPriorityHighest);
  push_event(0, 'F');
  push(1, "1");
  push_event(2, 'G');
  EXPECT_EQ(run(), "G1abEcF");
}

TEST_F(Dispatching, ABusyPriorityStarvesNoneBelowIt) {
  push(0, std::string(2000, '.'), kPriorityHighest);
  push(1, "a", kPriorityDefault);
  push(2, "b", 0);
  EXPECT_EQ(run().substr(1500), std::string(502, '.'));
}

TEST_F(Dispatching, DiscardingDropsMessagesButRunsEvents) {
  push(0, "a");
  push_event(0, 'E');
  push(0, "b");
  push(1, "1");
  queue_->discard(inboxes_[0]);
  push(0, "c");
  EXPECT_EQ(queue_->messages(), 1U);
  EXPECT_EQ(run(), "E1");
  EXPECT_EQ(queue_->bytes(), 0U);
}

TEST_F(Dispatching, RoomWakesOneWaiterAtATimeHoweverManyWait) {
  push(0, "a", kPriorityDefault, kLimitBytes);
  std::vector<std::shared_ptr<CountingWaiter>> waiters;
  while (waiters.size() < 100) {
    ASSERT_FALSE(queue_->has_room(waiters.emplace_back(std::make_shared<CountingWaiter>())));
  }
  EXPECT_FALSE(queue_->has_room(waiters[0])) << "it keeps its place";
  queue_->discard(inboxes_[0]);
  for (size_t i = 0; i + 1 < waiters.size(); ++i) {
    ASSERT_EQ(std::pair(waiters[i]->wakes, waiters[i + 1]->wakes), std::pair(1, 0));
    queue_->leave_line(waiters[i]);
  }
}

TEST_F(Dispatching, EveryPriorityKeepsItsOrder) {
  std::string expected;
  for (uint16_t priority = 1; priority <= 120; ++priority) {
    push(0, std::string(1, static_cast<char>(priority)), priority);
    expected.insert(0, 1, static_cast<char>(priority));
  }
  EXPECT_EQ(run(), expected);
}

TEST_F(Dispatching, APausedInboxNeitherRunsNorTakesRoomFromOthers) {
  const auto waiter = std::make_shared<CountingWaiter>();
  push(0, "ab", kPriorityHigh, kLimitBytes);
  EXPECT_FALSE(queue_->has_room(waiter));
  queue_->set_paused(inboxes_[0], true);
  EXPECT_EQ(waiter->wakes, 1);
  EXPECT_TRUE(queue_->has_room(waiter));

  push(1, "1");
  queue_->set_paused(inboxes_[1], true);
  queue_->set_paused(inboxes_[1], false);
  EXPECT_EQ(run(), "1");
  queue_->discard(inboxes_[0]);
  EXPECT_EQ(queue_->bytes() + queue_->messages(), 0U);
}

TEST(DispatchThread, WhilePollingItTakesMessagesWithoutSleepingAndStillFinishes) {
  std::atomic<int> delivered = 0;
  std::array<long, 20> sleeps{};
  const auto queue = std::make_shared<DispatchQueue>(0);
  const auto deliver = [&](MessagePtr /*message*/) {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    sleeps.at(delivered) = usage.ru_nvcsw;
    ++delivered;
  };
  ASSERT_FALSE(queue->start(deliver, std::chrono::hours(1)));
  Inbox inbox;
  for (int sent = 1; sent <= std::ssize(sleeps); ++sent) {
    MessageQueue one;
    one.push_back(make_message(0));
    queue->push(inbox, std::move(one));
    while (delivered < sent) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  queue->finish();
  queue->wait_until_stopped();
  // It may wait for the mutex now and then. Without polling it sleeps before every message.
  EXPECT_LT(sleeps.back() - sleeps.front(), std::ssize(sleeps) - 1);
}

}  // namespace
}  // namespace msgr::test
