#include "msg/async/ThreadWorker.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "msg/async/loop/KernelRandom.h"
#include "msg/async/loop/Reactor.h"
#include "msg/async/loop/Scheduler.h"
#include "msg/async/memory/Housekeeping.h"
#include "msg/async/memory/Reserve.h"
#include "msg/os/Assert.h"
#include "msg/os/QuietThread.h"

namespace msgr {
namespace {

/// Starts a thread that is pinned, and deaf to signals, from its first instruction.
Result<pthread_t> start_worker_thread(std::optional<unsigned> core, void* (*body)(void*),
                                      void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (core) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(*core, &cores);  // One beyond the set leaves it empty, which is refused below.
    pthread_attr_setaffinity_np(&attributes, sizeof cores, &cores);
  }

  const SignalsBlocked blocked;
  pthread_t thread{};
  const int problem = pthread_create(&thread, &attributes, body, argument);
  pthread_attr_destroy(&attributes);

  if (problem == 0) {
    return thread;
  }
  if (problem == EINVAL && core) {
    return Error(Errc::invalid_argument,
                 "cannot pin a worker to core " + std::to_string(*core) +
                     "; list only cores that this process may use in ms_async_affinity_cores");
  }
  return Error(Errc::no_resources,
               Error::from_errno(problem, "cannot start a worker thread").message() +
                   "; lower ms_async_op_threads, or raise the limit on tasks (ulimit -u)");
}

Task or_nothing(Task task) {
  return task ? std::move(task) : Task([] {});
}

class LoopThread final : public ThreadWorker {
 public:
  explicit LoopThread(ThreadWorkerOptions options) : options_(std::move(options)) {}
  ~LoopThread() override { stop(); }

  Error start() override {
    const std::lock_guard lifecycle(lifecycle_mutex_);
    if (thread_ || stopping_) {
      return {Errc::wrong_state, "a worker starts only once; make a new one"};
    }
    Reserve::install();
    Result<std::shared_ptr<Reactor>> reactor = Reactor::create();
    if (!reactor) {
      return reactor.error();
    }
    reactor_ = *std::move(reactor);
    const Result<pthread_t> thread = start_worker_thread(
        options_.core,
        [](void* self) -> void* {
          static_cast<LoopThread*>(self)->run();
          return nullptr;
        },
        this);
    if (!thread) {
      reactor_.reset();
      return thread.error();
    }
    thread_ = *thread;
    return {};
  }

  void stop() override {
    MSGR_ASSERT(!is_current());
    std::vector<Task> never_run;  // Destroyed last, as they may own anything.
    const std::lock_guard lifecycle(lifecycle_mutex_);
    std::unique_lock lock(mutex_);
    stopping_ = true;
    if (!thread_) {
      never_run.swap(posted_);
      return;
    }
    notify(std::move(lock));
    pthread_join(*std::exchange(thread_, std::nullopt), nullptr);
    reactor_.reset();
  }

  void post(Task task) override {
    std::unique_lock lock(mutex_);
    if (!stopping_ && task) {
      posted_.push_back(std::move(task));
      notify(std::move(lock));
    }
  }

  bool is_current() const override { return current_ == this; }

  TimePoint now() const override { return std::chrono::steady_clock::now(); }
  std::chrono::system_clock::time_point wall_clock() const override {
    return std::chrono::system_clock::now();
  }

  uint64_t random() override { return kernel_random(); }

  std::unique_ptr<Timer> make_timer(Task task) override {
    MSGR_ASSERT(is_current());
    return scheduler_.make_timer(std::move(task));
  }
  std::unique_ptr<Deferred> make_deferred(Task task) override {
    MSGR_ASSERT(is_current());
    return scheduler_.make_deferred(std::move(task));
  }
  Result<std::unique_ptr<Watch>> watch(int descriptor, Task on_readable,
                                       Task on_writable) override {
    MSGR_ASSERT(is_current());
    return reactor_->watch(descriptor, or_nothing(std::move(on_readable)),
                           or_nothing(std::move(on_writable)));
  }
  std::unique_ptr<PollHook> add_poller(Poller& poller) override {
    MSGR_ASSERT(is_current());
    return scheduler_.add_poller(poller);
  }

 private:
  /// A loop that has other work asks the kernel about descriptors at this interval, which grows
  /// while they have nothing to say.
  static constexpr Duration kShortestCheckInterval = std::chrono::microseconds(4);
  static constexpr Duration kLongestCheckInterval = std::chrono::microseconds(64);
  /// A spinning loop notices work sooner if it spends its time on the pollers, and not on the
  /// clock.
  static constexpr unsigned kPollsInIdleTurn = 16;
  static constexpr size_t kMaxThreadNameBytes = 15;

  /// Only the first caller to find the worker asleep pays for a system call.
  void notify(std::unique_lock<std::mutex> lock) {
    has_mail_.store(true, std::memory_order_relaxed);
    if (std::exchange(asleep_, false)) {
      const std::shared_ptr<Reactor> reactor = reactor_;
      lock.unlock();
      reactor->wake();
    }
  }

  void run() {
    current_ = this;
    pthread_setname_np(pthread_self(), options_.name.substr(0, kMaxThreadNameBytes).c_str());
    housekeeping_ = scheduler_.make_timer([this] {
      release_idle_memory(now());
      housekeeping_->set(now() + kHousekeepingInterval);
    });
    housekeeping_->set(now() + kHousekeepingInterval);
    const bool spins = options_.polling > Duration::zero();
    TimePoint last_work;
    TimePoint last_check;
    Duration check_interval = kShortestCheckInterval;
    bool worked = false;
    bool slept = false;
    while (!finished_) {
      const TimePoint began = now();
      if (worked) {
        last_work = began;
      }
      if (slept) {
        last_check = began;
        check_interval = kShortestCheckInterval;
      } else if (began - last_check >= check_interval || (spins && !scheduler_.has_pollers())) {
        check_interval = reactor_->check() ? kShortestCheckInterval
                                           : std::min(2 * check_interval, kLongestCheckInterval);
        last_check = began;
      }
      worked = run_turn(began, spins && !worked ? kPollsInIdleTurn : 1);
      const bool keeps_spinning = spins && (worked || began - last_work < options_.polling);
      slept = !finished_ && !keeps_spinning && try_to_sleep(began);
    }
    current_ = nullptr;
  }

  /// Returns whether there was any work.
  bool run_turn(TimePoint began, unsigned most_polls) {
    if (has_mail_.load(std::memory_order_relaxed)) {
      const std::lock_guard lock(mutex_);
      has_mail_.store(false, std::memory_order_relaxed);
      running_.swap(posted_);
      finished_ = stopping_;
    }
    scheduler_.begin_turn(began);

    bool worked = !running_.empty();
    for (Task& task : running_) {
      std::exchange(task, {})();
    }
    running_.clear();
    worked |= reactor_->run_ready();
    do {
      pollers_busy_ = scheduler_.run_pollers();
    } while (--most_polls > 0 && !pollers_busy_ && !worked &&
             !has_mail_.load(std::memory_order_relaxed));
    worked |= pollers_busy_;
    worked |= scheduler_.run_timers();
    worked |= scheduler_.run_deferred();
    return worked;
  }

  bool try_to_sleep(TimePoint turn_began) {
    if (pollers_busy_ || has_mail_.load(std::memory_order_relaxed) ||
        !scheduler_.prepare_to_sleep()) {
      return false;
    }
    const TimePoint due = scheduler_.next_due();
    if (due <= turn_began) {
      return false;
    }
    std::unique_lock lock(mutex_);
    if (has_mail_.load(std::memory_order_relaxed)) {
      return false;
    }
    asleep_ = true;
    lock.unlock();
    reactor_->sleep_until(due);
    lock.lock();
    asleep_ = false;
    return true;
  }

  static inline thread_local const LoopThread* current_ = nullptr;
  const ThreadWorkerOptions options_;

  std::mutex lifecycle_mutex_;
  std::optional<pthread_t> thread_;
  std::shared_ptr<Reactor> reactor_;  // Constant while the thread runs.

  // The worker's own.
  Scheduler scheduler_;
  std::unique_ptr<Timer> housekeeping_;
  std::vector<Task> running_;
  bool pollers_busy_ = false;
  bool finished_ = false;

  // On a cache line apart, since other threads write here.
  alignas(64) std::mutex mutex_;
  std::vector<Task> posted_;
  std::atomic<bool> has_mail_ = false;  // Written under the mutex; lets a spinning loop avoid it.
  bool asleep_ = false;
  bool stopping_ = false;
};

}  // namespace

std::shared_ptr<ThreadWorker> ThreadWorker::create(ThreadWorkerOptions options) {
  return std::make_shared<LoopThread>(std::move(options));
}

}  // namespace msgr
