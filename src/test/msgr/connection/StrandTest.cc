#include "msg/async/connection/Strand.h"

#include <gtest/gtest.h>

#include "test/msgr/connection/SteppedWorker.h"

namespace msgr {
namespace {

using namespace std::chrono_literals;

class StrandTest : public testing::Test, public Strand::Owner {
 protected:
  StrandTest() {
    first_slot.worker = first;
    second_slot.worker = second;
  }

  std::shared_ptr<void> keep_alive() override { return life; }
  void on_submitted(MessagePtr /*message*/) override { note('m')(); }
  void on_alarm() override { note('A')(); }

  /// Notes a letter and the worker that ran it.
  Task note(char letter) {
    return [this, letter] { ran += {letter, first->is_current() ? '1' : '2', ' '}; };
  }
  bool submit_message() {
    MessagePtr message = make_message(1);
    const bool taken = strand.submit(message);
    EXPECT_EQ(message == nullptr, taken);
    return taken;
  }

  std::string ran;
  std::shared_ptr<int> life = std::make_shared<int>();
  std::shared_ptr<test::SteppedWorker> first = std::make_shared<test::SteppedWorker>();
  std::shared_ptr<test::SteppedWorker> second = std::make_shared<test::SteppedWorker>();
  WorkerSlot first_slot;
  WorkerSlot second_slot;
  Strand strand{*this, first_slot};
};

TEST_F(StrandTest, WorkRunsInOrderAfterOneWakeUp) {
  strand.submit(note('a'));
  submit_message();
  strand.submit(note('b'));
  EXPECT_EQ(life.use_count(), 2);
  first->run();
  EXPECT_EQ(ran, "a1 m1 b1 ");
  EXPECT_EQ(life.use_count(), 1);
}

TEST_F(StrandTest, OnlyTheWorkerActsInlineAndNeverAheadOfMail) {
  EXPECT_FALSE(strand.may_run_inline());
  strand.submit([this] { EXPECT_FALSE(strand.may_run_inline()); });
  strand.submit([this] {
    EXPECT_TRUE(strand.may_run_inline());
    strand.submit(note('a'));
    EXPECT_FALSE(strand.may_run_inline());
  });
  first->run();
  EXPECT_EQ(ran, "a1 ");
}

TEST_F(StrandTest, MailAndTimedTasksFollowAMove) {
  strand.submit([this] {
    strand.run_at(first->now() + 1s, note('t'));
    strand.move_to(second_slot, note('!'));
    strand.submit(note('b'));
  });
  strand.submit(note('a'));
  first->advance(2s);
  submit_message();  // While no worker owns it.
  first->run([this] { EXPECT_FALSE(strand.may_run_inline()); });
  EXPECT_EQ(ran, "");
  EXPECT_EQ(first->live_handles(), 0U);
  second->advance(2s);
  EXPECT_EQ(ran, "!2 a2 b2 m2 t2 ");
  EXPECT_EQ(&strand.slot(), &second_slot);
}

TEST_F(StrandTest, AMoveToItsOwnWorkerIsImmediate) {
  first->run([this] {
    strand.move_to(first_slot, note('!'));
    note('a')();
  });
  EXPECT_EQ(ran, "!1 a1 ");
}

TEST_F(StrandTest, TimedTasksRunWhenDue) {
  first->run([this] {
    strand.run_at(first->now() + 2s, note('b'));
    strand.run_at(first->now() + 1s, note('a'));
    strand.run_at(first->now() + 2s, note('c'));
  });
  first->advance(1s);
  EXPECT_EQ(ran, "a1 ");
  first->advance(1s);
  EXPECT_EQ(ran, "a1 b1 c1 ");
}

TEST_F(StrandTest, TheAlarmRingsOnceForItsLatestSettingAndFollowsAMove) {
  strand.submit([this] {
    strand.set_alarm(first->now() + 1s);
    strand.set_alarm(first->now() + 2s);
    strand.run_at(first->now() + 2s, note('t'));
    strand.move_to(second_slot, [] {});
  });
  first->advance(5s);
  second->advance(1s);
  EXPECT_EQ(ran, "");
  second->advance(5s);
  EXPECT_EQ(ran, "A2 t2 ");
}

TEST_F(StrandTest, CloseRunsWhatWasSubmittedAndNothingElse) {
  strand.submit([this] {
    strand.submit(note('b'));
    strand.close();
    note('.')();
  });
  strand.submit([this] { strand.run_at(first->now(), note('t')); });
  strand.submit(note('a'));
  first->advance(1s);
  EXPECT_FALSE(strand.submit(note('x')));
  EXPECT_FALSE(submit_message());
  first->run();
  EXPECT_EQ(ran, "a1 b1 .1 ");
  EXPECT_EQ(first->live_handles(), 0U);
}

using StrandDeathTest = StrandTest;

TEST_F(StrandDeathTest, AnotherThreadMayNotMoveIt) {
  EXPECT_DEATH(strand.move_to(second_slot, note('!')), "msgr: bug");
}

}  // namespace
}  // namespace msgr
