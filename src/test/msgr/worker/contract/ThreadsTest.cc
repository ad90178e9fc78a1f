// What other threads may do, and how a worker stops.

#include <malloc.h>

#include <array>
#include <numeric>

#include "test/msgr/worker/contract/WorkerFixture.h"

namespace msgr::test {
namespace {

class WorkerContractThreads : public WorkerFixture {};

INSTANTIATE_TEST_SUITE_P(, WorkerContractThreads, testing::ValuesIn(worker_contract_subjects()),
                         testing::PrintToStringParamName());

TEST_P(WorkerContractThreads, TasksFromManyThreadsRunOnceAndInOrder) {
  constexpr size_t kTasks = 5000;
  std::array<std::vector<size_t>, 3> seen;
  {
    std::vector<std::jthread> posters;
    posters.reserve(seen.size());
    for (auto& own : seen) {
      posters.emplace_back([&] {
        for (size_t number = 0; number < kTasks; ++number) {
          worker().post([&own, number] { own.push_back(number); });
        }
      });
    }
  }
  run([] {});
  std::vector<size_t> in_order(kTasks);
  std::iota(in_order.begin(), in_order.end(), 0);
  for (const auto& own : seen) {
    EXPECT_TRUE(own == in_order);
  }
}

TEST_P(WorkerContractThreads, NoWakeUpIsLostAsTheWorkerFallsAsleep) {
  for (size_t round = 1; round <= 500; ++round) {
    worker().post(marking('x'));
    await([&] { return trace().size() == round; }, std::chrono::microseconds(round % 7));
  }
}

TEST_P(WorkerContractThreads, AnotherThreadIsNotTheWorkerButMayUseItsClocksAndRandomNumbers) {
  const auto use = [this](bool on_worker) {
    for (int round = 0; round < 100; ++round) {
      const TimePoint before = worker().now();
      ASSERT_EQ(worker().is_current(), on_worker);
      ASSERT_NE(worker().random(), worker().random());
      ASSERT_LT(std::chrono::abs(worker().wall_clock() - std::chrono::system_clock::now()),
                std::chrono::minutes(10));
      ASSERT_GE(worker().now(), before);
    }
  };
  run([&] {
    const std::jthread other(use, false);  // While the worker is within a task.
    use(true);
  });
}

TEST_P(WorkerContractThreads, AWorkerThatHasStoppedDropsTasks) {
  stop();
  const auto owned = std::make_shared<int>();
  worker().post([owned] { ADD_FAILURE() << "a task ran after the worker had stopped"; });
  EXPECT_EQ(owned.use_count(), 1) << "the worker keeps the task, and whatever that owns";
}

// It sees only the C library's heap, which a sanitizer replaces.
TEST_P(WorkerContractThreads, SchedulingADeferredTaskAllocatesNothing) {
  constexpr size_t kTasks = 10000;
  const auto heap_bytes = [] {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
  };
  run([&] {
    while (deferred.size() < kTasks) {
      add_deferred([] {});
    }
    const size_t before = heap_bytes();
    for (const auto& task : deferred) {
      task->schedule();
    }
    // Under a byte each, which leaves room for what other threads allocate meanwhile.
    EXPECT_LT(heap_bytes(), before + kTasks);
  });
}

}  // namespace
}  // namespace msgr::test
