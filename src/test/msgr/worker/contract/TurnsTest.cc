// Posted tasks, timers and deferred tasks: what holds even for a worker on a simulated clock.

#include <set>

#include "test/msgr/worker/contract/WorkerFixture.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

class WorkerContractTurns : public WorkerFixture {
 protected:
  void post_for_ever() {
    if (!enough) {
      worker().post([this] { post_for_ever(); });
    }
  }

  std::atomic<bool> enough = false;
};

INSTANTIATE_TEST_SUITE_P(, WorkerContractTurns, testing::ValuesIn(worker_contract_subjects()),
                         testing::PrintToStringParamName());

TEST_P(WorkerContractTurns, APostedTaskRunsInALaterTurnAfterThoseBeforeIt) {
  run([&] {
    worker().post(marking('a'));
    worker().post(marking('b'));
    add_deferred(marking('|')).schedule();
    EXPECT_EQ(trace(), "");
  });
  EXPECT_EQ(final_trace(3), "|ab");
}

TEST_P(WorkerContractTurns, ATurnRunsAllThatWasPostedOrDueBeforeItsDeferredTasks) {
  run([&] {
    add_deferred(marking('|'));
    const auto work = [this] {
      mark('x');
      deferred[0]->schedule();
    };
    worker().post(work);
    add_timer(work).set(worker().now() - 1s);
    worker().post(work);
  });
  EXPECT_EQ(final_trace(4), "xxx|");
}

TEST_P(WorkerContractTurns, WorkThatRenewsItselfStarvesNoTimerAndNoTask) {
  run([&] {
    post_for_ever();
    add_deferred([this] { deferred[0]->schedule(); }).schedule();
    add_timer([this] { timers[0]->set({}); }).set({});
    add_timer(marking('a')).set(worker().now() + 2ms);
  });
  await_trace(1);
  worker().post(marking('b'));
  EXPECT_EQ(await_trace(2), "ab");
  enough = true;
}

TEST_P(WorkerContractTurns, TimersRunOnceInOrderAndNeverEarly) {
  run([&] {
    const TimePoint now = worker().now();
    add_timer(marking('-'));
    add_timer(marking('-')).set(now + 1h);
    add_timer(marking('-')).set(TimePoint::max());
    add_timer([this, now] { mark(worker().now() >= now + 6ms ? 'c' : '!'); }).set(now + 6ms);
    add_timer([this, now] { mark(worker().now() >= now + 3ms ? 'b' : '!'); }).set(now + 3ms);
    add_timer(marking('a')).set(now - 1s);
    EXPECT_EQ(trace(), "");
  });
  EXPECT_EQ(final_trace(3), "abc");
}

TEST_P(WorkerContractTurns, ATimerThatSetsItselfToThePastRunsOnceInEachTurn) {
  run([&] {
    add_deferred(marking('|'));
    add_timer([this] {
      mark('t');
      deferred[0]->schedule();
      if (trace().size() < 5) {
        timers[0]->set({});
      }
    }).set({});
    deferred[0]->schedule();
  });
  EXPECT_EQ(final_trace(7), "|t|t|t|");
}

TEST_P(WorkerContractTurns, SettingATimerReplacesItsTimeEitherWay) {
  run([&] { add_timer(marking('a')).set(worker().now() + 1h); });
  pass_time(1ms);
  run([&] { timers[0]->set(worker().now() + 2ms); });
  EXPECT_EQ(await_trace(1), "a");

  run([&] {
    const TimePoint now = worker().now();
    timers[0]->set(now + 3ms);
    add_timer([this] { timers[0]->set(worker().now() + 5ms); }).set(now + 1ms);
    add_timer(marking('b')).set(now + 4ms);
  });
  EXPECT_EQ(final_trace(3), "aba");
}

TEST_P(WorkerContractTurns, ATimerThatIsDueCanStillBeCancelledOrDestroyed) {
  run([&] {
    const TimePoint past = worker().now() - 1s;
    add_timer([this] {
      timers[1]->cancel();
      timers[2].reset();
      timers[0].reset();
    }).set(past);
    add_timer(marking('b')).set(past + 1ms);
    add_timer(marking('-')).set(past + 2ms);
    add_timer(marking('a')).set(past + 3ms);
  });
  EXPECT_EQ(final_trace(1), "a");
  run([&] { timers[1]->set({}); });
  EXPECT_EQ(final_trace(2), "ab");
}

TEST_P(WorkerContractTurns, DeferredTasksRunOnceAtTheEndOfTheTurn) {
  run([&] {
    add_deferred([this] {
      mark('a');
      deferred[1]->schedule();
      if (trace().size() == 2) {
        deferred[0]->schedule();
        worker().post(marking('|'));
      }
    });
    add_deferred(marking('b'));
    deferred[0]->schedule();
    deferred[0]->schedule();
    mark('|');
  });
  EXPECT_EQ(final_trace(6), "|ab|ab");
}

TEST_P(WorkerContractTurns, ADeferredTaskThatSchedulesItselfKeepsTheWorkerAwake) {
  run([&] {
    add_deferred([this] {
      mark('x');
      if (trace().size() < 100) {
        deferred[0]->schedule();
      }
    }).schedule();
  });
  EXPECT_EQ(final_trace(100), std::string(100, 'x'));
}

TEST_P(WorkerContractTurns, ADeferredTaskMayDestroyItselfAndOneThatIsScheduled) {
  run([&] {
    add_deferred(marking('-')).schedule();
    deferred.clear();
    add_deferred([this] {
      add_deferred(marking('-')).schedule();
      mark('a');
      deferred[1].reset();
      deferred[0].reset();
    }).schedule();
  });
  EXPECT_EQ(final_trace(1), "a");
}

TEST_P(WorkerContractTurns, TheClocksAdvanceAndRandomNumbersUseEveryBit) {
  const TimePoint began = worker().now();
  const auto wall_began = worker().wall_clock();
  EXPECT_GT(wall_began.time_since_epoch(), std::chrono::years(50)) << "it does not count from 1970";
  pass_time(2ms);
  run([&] { EXPECT_GE(worker().now(), began + 2ms); });
  EXPECT_GT(worker().wall_clock(), wall_began);

  std::set<uint64_t> numbers;
  uint64_t ones = 0;
  uint64_t zeros = 0;
  for (int draw = 0; draw < 100; ++draw) {
    const uint64_t number = *numbers.insert(worker().random()).first;
    ones |= number;
    zeros |= ~number;
  }
  EXPECT_EQ(numbers.size(), 100U);
  EXPECT_EQ(ones & zeros, UINT64_MAX);
}

}  // namespace
}  // namespace msgr::test
