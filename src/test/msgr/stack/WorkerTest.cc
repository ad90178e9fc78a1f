#include <sched.h>
#include <sys/eventfd.h>

#include <array>
#include <csignal>
#include <numeric>
#include <thread>

#include "test/msgr/stack/contract/Host.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

/// Each test runs on a worker that sleeps at once, and on one that spins first.
class WorkerLoop : public testing::TestWithParam<int> {
 protected:
  void SetUp() override { ASSERT_EQ(worker->start().message(), ""); }
  void TearDown() override {
    run([&] {
      timers.clear();
      deferred.clear();
      watch.reset();
      hook.reset();
    });
    worker->stop();
    close(signal);
  }

  void run(const std::function<void()>& task) { run_on(*worker, task); }
  void pass_turns() {
    for (int turn = 0; turn < 3; ++turn) {
      run([] {});
    }
  }

  // On the worker.
  Task noting(char mark) {
    return [this, mark] { trace += mark; };
  }
  Timer& timer(Task task) { return *timers.emplace_back(worker->make_timer(std::move(task))); }
  Deferred& defer(Task task) {
    return *deferred.emplace_back(worker->make_deferred(std::move(task)));
  }

  /// The trace, once it has at least `size` marks.
  std::string traced(size_t size = 0) {
    std::string copy;
    EXPECT_TRUE(eventually([&] {
      run([&] { copy = trace; });
      return copy.size() >= size;
    }));
    return copy;
  }

  std::shared_ptr<ThreadWorker> worker =
      ThreadWorker::create({.polling = std::chrono::microseconds(GetParam())});
  int signal = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  std::string trace;
  std::vector<std::unique_ptr<Timer>> timers;
  std::vector<std::unique_ptr<Deferred>> deferred;
  std::unique_ptr<Watch> watch;
  std::unique_ptr<PollHook> hook;
};

INSTANTIATE_TEST_SUITE_P(PollingMicroseconds, WorkerLoop, testing::Values(0, 100));

TEST_P(WorkerLoop, TasksFromManyThreadsRunOnceAndInOrder) {
  constexpr size_t kTasks = 5000;
  std::array<std::vector<size_t>, 3> seen;
  {
    std::vector<std::jthread> posters;
    posters.reserve(seen.size());
    for (auto& own : seen) {
      posters.emplace_back([&] {
        for (size_t number = 0; number < kTasks; ++number) {
          worker->post([&own, number] { own.push_back(number); });
        }
      });
    }
  }
  run([&] { EXPECT_TRUE(worker->is_current()); });
  EXPECT_FALSE(worker->is_current());
  std::vector<size_t> in_order(kTasks);
  std::iota(in_order.begin(), in_order.end(), 0);
  for (const auto& own : seen) {
    EXPECT_TRUE(own == in_order);
  }
}

TEST_P(WorkerLoop, NoWakeUpIsLostAsTheWorkerFallsAsleep) {
  std::atomic<int> done = 0;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (int round = 1; round <= 500; ++round) {
    worker->post([&] { ++done; });
    while (done != round && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(round % 7));
    }
    ASSERT_EQ(done, round);
  }
}

TEST_P(WorkerLoop, WorkThatRenewsItselfStarvesNothing) {
  bool enough = false;
  std::function<void()> repost = [&] {
    if (!enough) {
      worker->post(repost);
    }
  };
  run([&] {
    repost();
    defer([&] { deferred[0]->schedule(); }).schedule();
    timer([&] { timers[0]->set({}); }).set({});
    timer(noting('x')).set(worker->now() + 2ms);
    watch = *worker->watch(signal, noting('x'), {});
    watch->want_readable();
  });
  eventfd_write(signal, 1);
  EXPECT_EQ(traced(2), "xx");
  run([&] { enough = true; });
  pass_turns();
}

TEST_P(WorkerLoop, TimersRunInOrderAndNeverEarly) {
  run([&] {
    const TimePoint now = worker->now();
    timer(noting('-')).set(now + 1h);
    timer(noting('-')).set(TimePoint::max());
    timer([&, now] { trace += worker->now() >= now + 6ms ? 'c' : '!'; }).set(now + 6ms);
    timer(noting('b')).set(now + 3ms);
    timer(noting('a')).set(now - 1s);
    EXPECT_EQ(trace, "");
  });
  EXPECT_EQ(traced(3), "abc");
}

TEST_P(WorkerLoop, ASleepingWorkerWakesForATimerThatWasMovedEitherWay) {
  std::atomic<int> runs = 0;
  run([&] { timer([&] { ++runs; }).set(worker->now() + 1h); });
  let_time_pass(*worker, 1ms);
  run([&] { timers[0]->set(worker->now() + 2ms); });
  ASSERT_TRUE(eventually([&] { return runs == 1; }));

  run([&] {
    const TimePoint now = worker->now();
    timers[0]->set(now + 3ms);
    timer([&] { timers[0]->set(worker->now() + 5ms); }).set(now + 1ms);
  });
  ASSERT_TRUE(eventually([&] { return runs == 2; }));
}

TEST_P(WorkerLoop, ATimerThatIsDueCanStillBeCancelledOrDestroyed) {
  run([&] {
    timer([&] {
      timers[1]->cancel();
      timers[2].reset();
      timers[0].reset();
    }).set({});
    timer(noting('-')).set({});
    timer(noting('-')).set({});
    timer(noting('a')).set({});
  });
  EXPECT_EQ(traced(1), "a");
}

TEST_P(WorkerLoop, DeferredTasksRunOnceAtTheEndOfTheTurn) {
  run([&] {
    defer([&] {
      trace += 'a';
      deferred[1]->schedule();
      if (trace.size() == 2) {
        deferred[0]->schedule();
        worker->post(noting('|'));
      }
    });
    defer(noting('b'));
    defer(noting('-')).schedule();
    deferred.pop_back();
    deferred[0]->schedule();
    deferred[0]->schedule();
    trace += '|';
  });
  EXPECT_EQ(traced(6), "|ab|ab");
}

TEST_P(WorkerLoop, EachRequestToAWatchGivesOneCallback) {
  eventfd_write(signal, 1);
  run([&] { watch = *worker->watch(signal, noting('r'), noting('w')); });
  pass_turns();
  std::string expected;
  // Enough reads after each write for the reactor to register the descriptor afresh.
  for (const char mark : std::string_view("wrrrrrrrrrrrrwrrrrrrrrwrw")) {
    run([&] {
      for (int repeat = 0; repeat < 2; ++repeat) {
        mark == 'r' ? watch->want_readable() : watch->want_writable();
      }
    });
    expected += mark;
    ASSERT_EQ(traced(expected.size()), expected);
  }
  let_time_pass(*worker, 1ms);
  EXPECT_EQ(traced(), expected);
}

TEST_P(WorkerLoop, AWatchThatIsDestroyedCallsNoMoreAndLeavesItsDescriptorOpen) {
  eventfd_write(signal, 1);
  run([&] {
    const auto finish = [&] {
      trace += 'x';
      watch.reset();
    };
    watch = *worker->watch(signal, finish, finish);
    watch->want_readable();
    watch->want_writable();
  });
  traced(1);
  let_time_pass(*worker, 1ms);
  EXPECT_EQ(traced(), "x");
  EXPECT_EQ(eventfd_write(signal, 1), 0);
}

TEST_P(WorkerLoop, WatchingWhatIsNoDescriptorIsAnError) {
  run([&] { EXPECT_FALSE(worker->watch(1 << 20, {}, {})); });
}

TEST_P(WorkerLoop, APollerIsServedUntilItAgreesToSleep) {
  struct Source final : Poller {
    bool poll() override { return std::exchange(work, std::max(work - 1, 0)) > 0; }
    bool prepare_to_sleep() override {
      EXPECT_EQ(work, 0);
      if (late_arrivals == 0) {
        slept = true;
        return true;
      }
      --late_arrivals;
      work = 10;
      return false;
    }
    int work = 100;
    int late_arrivals = 3;
    std::atomic<bool> slept = false;
  } source;
  run([&] { hook = worker->add_poller(source); });
  EXPECT_TRUE(eventually([&] { return source.slept.load(); }));
  run([&] {
    hook.reset();
    source.work = 1;
  });
  pass_turns();
  EXPECT_EQ(source.work, 1);
}

TEST_P(WorkerLoop, ABusyPollerStarvesNothingAndMayRemoveItself) {
  struct Source final : Poller {
    bool poll() override { return step(); }
    bool prepare_to_sleep() override { return false; }
    std::function<bool()> step;
  } source;
  source.step = [&] {
    if (!trace.empty()) {
      trace += 'p';
      hook.reset();
    }
    return true;
  };
  run([&] {
    hook = worker->add_poller(source);
    watch = *worker->watch(signal, noting('r'), {});
    watch->want_readable();
  });
  eventfd_write(signal, 1);
  EXPECT_EQ(traced(2), "rp");
}

TEST_P(WorkerLoop, AnIdleWorkerStopsTurning) {
  struct Counter final : Poller {
    bool poll() override { return false; }
    bool prepare_to_sleep() override { return ++sleeps > 0; }
    int sleeps = 0;
  } counter;
  eventfd_write(signal, 1);
  run([&] {
    hook = worker->add_poller(counter);
    watch = *worker->watch(signal, noting('r'), {});
    watch->want_readable();
  });
  let_time_pass(*worker, 50ms);
  run([&] { hook.reset(); });
  EXPECT_LT(counter.sleeps, 20);
}

TEST(WorkerThread, HasItsNameAndCoreAndBlocksSignals) {
  const auto core = static_cast<unsigned>(sched_getcpu());
  const auto worker = ThreadWorker::create({.name = "a-name-that-is-too-long", .core = core});
  ASSERT_EQ(worker->start().message(), "");
  run_on(*worker, [&] {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    EXPECT_STREQ(name.data(), "a-name-that-is-");
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    EXPECT_TRUE(CPU_COUNT(&cores) == 1 && CPU_ISSET(core, &cores));
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    EXPECT_TRUE(sigismember(&blocked, SIGTERM) && sigismember(&blocked, SIGPIPE));
    EXPECT_FALSE(sigismember(&blocked, SIGSEGV));
  });
  sigset_t ours;
  pthread_sigmask(SIG_BLOCK, nullptr, &ours);
  EXPECT_FALSE(sigismember(&ours, SIGTERM));
}

TEST(WorkerThread, ACoreThatDoesNotExistIsAnError) {
  const Error error = ThreadWorker::create({.core = 100000})->start();
  EXPECT_EQ(error.code(), Errc::invalid_argument);
  EXPECT_NE(error.message().find("ms_async_affinity_cores"), std::string::npos);
}

TEST(WorkerThread, ALackOfDescriptorsIsAnErrorAndStartMayBeTriedAgain) {
  const auto worker = ThreadWorker::create();
  bool ran = false;
  worker->post([&] { ran = true; });
  {
    const DescriptorFamine famine;
    const Error error = worker->start();
    EXPECT_EQ(error.code(), Errc::no_resources);
    EXPECT_NE(error.message().find("ulimit -n"), std::string::npos);
  }
  EXPECT_FALSE(ran);
  ASSERT_EQ(worker->start().message(), "");
  worker->stop();
  EXPECT_TRUE(ran);
}

TEST(WorkerThread, StartsOnceAndDropsTasksOnceStopped) {
  for (const bool started : {true, false}) {
    const auto worker = ThreadWorker::create();
    if (started) {
      ASSERT_EQ(worker->start().message(), "");
      EXPECT_EQ(worker->start().code(), Errc::wrong_state);
    }
    worker->stop();
    worker->stop();
    EXPECT_EQ(worker->start().code(), Errc::wrong_state);
    const auto owned = std::make_shared<int>();
    worker->post([owned] { ADD_FAILURE() << "ran after stop()"; });
    EXPECT_EQ(owned.use_count(), 1);
  }
}

TEST(WorkerThread, WorkersDrawDifferentRandomNumbers) {
  EXPECT_NE(ThreadWorker::create()->random(), ThreadWorker::create()->random());
}

}  // namespace
}  // namespace msgr::test
