// Descriptors and pollers, and when a worker sleeps.

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "test/msgr/worker/contract/WorkerFixture.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

class WorkerContractWatches : public WorkerFixture {
 protected:
  ~WorkerContractWatches() override { close(descriptor); }

  void make_readable() const { EXPECT_EQ(eventfd_write(descriptor, 1), 0); }
  /// On the worker. Marks `letter` when there is input, and passes over spurious callbacks.
  void await_input(char letter) {
    const auto on_readable = [this, letter] {
      eventfd_t count = 0;
      eventfd_read(descriptor, &count) == 0 ? mark(letter) : watch->want_readable();
    };
    watch = *worker().watch(descriptor, on_readable, {});
    watch->want_readable();
  }

  int descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
};

class WorkerContractPollers : public WorkerContractWatches, public Poller {
 protected:
  bool poll() override { return on_poll(); }
  bool prepare_to_sleep() override { return on_sleep(); }

  std::function<bool()> on_poll = [] { return false; };
  std::function<bool()> on_sleep = [] { return true; };
  // For those two, on the worker.
  int work = 0;
  int count = 0;
};

INSTANTIATE_TEST_SUITE_P(, WorkerContractWatches, testing::ValuesIn(worker_contract_subjects()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, WorkerContractPollers, testing::ValuesIn(worker_contract_subjects()),
                         testing::PrintToStringParamName());

TEST_P(WorkerContractWatches, EachRequestGivesOneCallbackEvenIfTheDescriptorWasReady) {
  make_readable();
  run([&] { watch = *worker().watch(descriptor, marking('r'), marking('w')); });
  EXPECT_EQ(final_trace(0), "");
  std::string expected;
  // Long runs of reads, after which a loop may stop asking the kernel about writing.
  for (const char letter : std::string_view("wrrrrrrrrrrrrwrrrrrrrrwrw")) {
    run([&] {
      for (int repeat = 0; repeat < 2; ++repeat) {
        letter == 'r' ? watch->want_readable() : watch->want_writable();
      }
      EXPECT_EQ(trace(), expected) << "the callback came from within the request";
    });
    expected += letter;
    ASSERT_EQ(await_trace(expected.size()), expected);
  }
  EXPECT_EQ(final_trace(0), expected);
}

TEST_P(WorkerContractWatches, InputWakesASleepingWorker) {
  run([&] { await_input('r'); });
  pass_time(2ms);
  make_readable();
  EXPECT_EQ(await_trace(1), "r");
}

TEST_P(WorkerContractWatches, ADescriptorThatHangsUpAnswersARequest) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  close(std::exchange(descriptor, ends[0]));
  run([&] {
    watch = *worker().watch(descriptor, marking('r'), {});
    watch->want_readable();
  });
  pass_time(2ms);
  close(ends[1]);  // The kernel reports a hang-up, and no input.
  EXPECT_EQ(final_trace(1), "r");
  run([&] { watch->want_readable(); });
  EXPECT_EQ(final_trace(2), "rr");
}

TEST_P(WorkerContractWatches, OneThatIsDestroyedCallsNoMoreAndLeavesItsDescriptorOpen) {
  make_readable();
  run([&] {
    const auto finish = [this] {
      mark('x');
      watch.reset();
    };
    watch = *worker().watch(descriptor, finish, finish);
    watch->want_readable();
    watch->want_writable();
  });
  EXPECT_EQ(final_trace(1), "x");
  make_readable();
  run([&] { await_input('r'); });
  EXPECT_EQ(await_trace(2), "xr");
}

TEST_P(WorkerContractWatches, WatchingWhatIsNoDescriptorIsAnError) {
  run([&] { EXPECT_FALSE(worker().watch(1 << 20, {}, {})); });
}

TEST_P(WorkerContractWatches, WorkThatRenewsItselfStarvesNoDescriptor) {
  run([&] {
    add_deferred([this] { deferred[0]->schedule(); }).schedule();
    add_timer([this] { timers[0]->set({}); }).set({});
    add_deferred([this] {
      worker().post([this] {
        if (!deferred.empty()) {
          deferred[1]->schedule();
        }
      });
    }).schedule();
    await_input('r');
  });
  pass_time(1ms);
  make_readable();
  EXPECT_EQ(await_trace(1), "r");
}

TEST_P(WorkerContractPollers, APollerIsCalledInEveryTurn) {
  on_poll = [this] {
    ++count;
    return false;
  };
  run([&] {
    hook = worker().add_poller(*this);
    add_deferred([this] {
      mark(std::exchange(count, 0) > 0 ? 'p' : '-');
      if (trace().size() < 10) {
        deferred[0]->schedule();
      }
    }).schedule();
  });
  // The first turn may have been past its pollers when this one was added.
  EXPECT_EQ(await_trace(10).substr(1), "ppppppppp");
}

TEST_P(WorkerContractPollers, APollerIsServedUntilItAgreesToSleepAndNotOnceUnhooked) {
  on_poll = [this] { return std::exchange(work, std::max(work - 1, 0)) > 0; };
  on_sleep = [this] {
    EXPECT_EQ(work, 0);
    const bool late_arrival = ++count <= 3;
    work = late_arrival ? 10 : 0;
    mark(late_arrival ? 'n' : 'y');
    return !late_arrival;
  };
  run([&] { hook = worker().add_poller(*this); });
  EXPECT_EQ(await_trace(4).substr(0, 4), "nnny");
  run([&] {
    hook.reset();
    work = 1;
  });
  final_trace(0);
  run([&] { EXPECT_EQ(work, 1); });
}

TEST_P(WorkerContractPollers, APollerMayAskForItsWakeUpAsTheWorkerFallsAsleep) {
  on_poll = [this] {
    eventfd_t signals = 0;
    if (eventfd_read(descriptor, &signals) == 0) {
      mark('p');
    }
    return signals > 0;
  };
  on_sleep = [this] {
    watch->want_readable();
    if (count++ == 0) {
      mark('s');
    }
    return true;
  };
  run([&] {
    watch = *worker().watch(descriptor, [] {}, {});
    hook = worker().add_poller(*this);
  });
  await_trace(1);
  pass_time(2ms);
  make_readable();
  EXPECT_EQ(await_trace(2), "sp");
}

TEST_P(WorkerContractPollers, ABusyPollerStarvesNothingAndMayRemoveItself) {
  on_sleep = [] { return false; };
  on_poll = [this] {
    if (trace().size() >= 2) {
      mark('p');
      hook.reset();
    }
    return true;
  };
  run([&] {
    hook = worker().add_poller(*this);
    add_timer(marking('t')).set(worker().now() + 1ms);
    await_input('r');
  });
  await_trace(1);
  make_readable();
  EXPECT_EQ(final_trace(3), "trp");
}

TEST_P(WorkerContractPollers, AnIdleWorkerStopsTurning) {
  on_sleep = [this] {
    if (count++ == 0) {
      mark('s');
    }
    return true;
  };
  make_readable();  // It stays so, and must not keep the worker awake once the request is served.
  run([&] {
    hook = worker().add_poller(*this);
    watch = *worker().watch(descriptor, marking('r'), {});
    watch->want_readable();
  });
  await_trace(2);
  pass_time(50ms);
  run([&] { EXPECT_LT(count, 20); });
}

}  // namespace
}  // namespace msgr::test
