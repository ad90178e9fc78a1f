#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "test/msgr/worker/contract/WorkerSubject.h"

namespace msgr::test {

/// Starts a worker for each test, and owns the handles that the test makes. Callbacks leave marks
/// in a trace, which the test reads without waking the worker, so that a lost wake-up shows.
class WorkerFixture : public testing::TestWithParam<WorkerSubject> {
 protected:
  void SetUp() override { running_ = GetParam().start(); }
  void TearDown() override { stop(); }

  Worker& worker() const { return *running_.worker; }

  /// Destroys the handles first.
  void stop() {
    if (running_.worker && !std::exchange(stopped_, true)) {
      run([this] {
        timers.clear();
        deferred.clear();
        watch.reset();
        hook.reset();
      });
      running_.stop();
    }
  }

  /// Waits for `condition`, and throws if it does not come to hold.
  void await(const std::function<bool()>& condition,
             Duration pause = std::chrono::microseconds(100)) const {
    constexpr std::chrono::seconds kLongestWait{60};
    const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
    while (!condition()) {
      if (std::chrono::steady_clock::now() > deadline) {
        throw std::runtime_error("the worker did not do what was due; its trace is " + trace());
      }
      running_.drive ? running_.drive() : std::this_thread::sleep_for(pause);
    }
  }

  /// Runs `task` on the worker, and waits for it.
  void run(const std::function<void()>& task) const {
    const auto done = std::make_shared<std::atomic<bool>>(false);
    worker().post([&task, weak = std::weak_ptr(done)] {
      if (const auto awaited = weak.lock()) {
        task();
        *awaited = true;
      }
    });
    await([&] { return done->load(); });
  }

  /// Lets that much of the worker's time pass, without waking it.
  void pass_time(Duration duration) const {
    await([this, end = worker().now() + duration] { return worker().now() >= end; });
  }

  void mark(char letter) {
    const std::lock_guard lock(mutex_);
    trace_ += letter;
  }
  Task marking(char letter) {
    return [this, letter] {
      EXPECT_TRUE(worker().is_current()) << "a callback ran away from its worker";
      mark(letter);
    };
  }
  std::string trace() const {
    const std::lock_guard lock(mutex_);
    return trace_;
  }
  /// The trace, once it has at least `size` marks.
  std::string await_trace(size_t size) const {
    await([&] { return trace().size() >= size; });
    return trace();
  }
  /// The same, after a callback that should not come has had the time and the turns to come.
  std::string final_trace(size_t size) const {
    await_trace(size);
    pass_time(std::chrono::milliseconds(2));
    run([] {});
    run([] {});
    return trace();
  }

  // On the worker.
  Timer& add_timer(Task task) { return *timers.emplace_back(worker().make_timer(std::move(task))); }
  Deferred& add_deferred(Task task) {
    return *deferred.emplace_back(worker().make_deferred(std::move(task)));
  }

  std::vector<std::unique_ptr<Timer>> timers;
  std::vector<std::unique_ptr<Deferred>> deferred;
  std::unique_ptr<Watch> watch;
  std::unique_ptr<PollHook> hook;

 private:
  RunningWorker running_;
  bool stopped_ = false;
  mutable std::mutex mutex_;
  std::string trace_;
};

}  // namespace msgr::test
