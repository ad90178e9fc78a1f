#include "msg/async/loop/EpollWorker.h"

#include <stdexcept>

#include "msg/async/loop/KernelRandom.h"
#include "msg/async/memory/Housekeeping.h"
#include "msg/async/memory/Reserve.h"
#include "msg/os/Assert.h"

namespace msgr {
namespace {

/// Names a thread for as long as it lives. Unlike a thread's id, it is not given to another while
/// a weak pointer to it exists.
class ThreadMark {
 public:
  ThreadMark() { own_ = this; }
  ~ThreadMark() { own_ = nullptr; }

  /// Null before the first make(), and in the destructors of globals.
  static const void* find() { return own_ != nullptr ? own_->life_.get() : nullptr; }
  static std::weak_ptr<void> make() {
    static thread_local const ThreadMark mark;
    return own_ != nullptr ? own_->life_ : nullptr;
  }

 private:
  static inline thread_local const ThreadMark* own_ = nullptr;
  const std::shared_ptr<void> life_ = std::make_shared<char>();
};

}  // namespace

Result<std::shared_ptr<LoopWorker>> LoopWorker::create(LoopWorkerOptions options) {
  auto worker = std::make_shared<EpollWorker>(std::move(options));
  if (Error error = worker->open()) {
    return error;
  }
  return std::shared_ptr<LoopWorker>(std::move(worker));
}

Error EpollWorker::open() {
  Result<std::unique_ptr<EpollSet>> epoll = EpollSet::open([this] { note_new_work(); });
  if (!epoll) {
    return epoll.error();
  }
  epoll_ = *std::move(epoll);
  Reserve::install();
  housekeeping_ = scheduler_.make_timer([this] {
    release_idle_memory(now());
    housekeeping_->set(now() + kHousekeepingInterval);
  });
  housekeeping_->set(now() + kHousekeepingInterval);
  scheduler_.on_new_work([this] { note_new_work(); });
  return {};
}

// Running.

void EpollWorker::run_once() {
  if (in_callback()) {
    throw std::logic_error("LoopWorker::run_once() was called from one of the worker's callbacks");
  }
  const std::shared_ptr<EpollWorker> alive = shared_from_this();  // A callback may drop the rest.
  const std::lock_guard lock(run_mutex_);
  adopt_this_thread();
  run();
}

void EpollWorker::adopt_this_thread() {
  if (loop_thread_mark_ == ThreadMark::find() && !loop_thread_.expired()) {
    return;
  }
  // The other thread may be using the worker at this moment, without the mutex.
  if (options_.single_thread && !loop_thread_.expired()) {
    throw std::logic_error(
        "a second thread runs the loop of a worker that was made with single_thread; run the loop "
        "on one thread, or leave that option out");
  }
  loop_thread_ = ThreadMark::make();
  loop_thread_mark_ = ThreadMark::find();
}

EpollWorker::Borrowed EpollWorker::borrow() {
  if (in_callback()) {
    return Borrowed::refused;
  }
  const std::unique_lock lock(run_mutex_, std::try_to_lock);
  if (lock &&
      (loop_thread_.expired() || loop_thread_mark_ == ThreadMark::find() ||
       (!options_.single_thread && options_.driver && options_.driver->caller_may_run_worker()))) {
    return run() ? Borrowed::busy : Borrowed::idle;
  }
  return Borrowed::refused;
}

/// Returns whether work is left, for which the loop has then been woken.
bool EpollWorker::run() noexcept {
  // Enough for a message to be read, dispatched and answered without a trip through the loop.
  constexpr int kMostTurns = 4;
  running_on_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  std::unique_lock lock(mutex_);
  awake_ = true;
  bool busy = true;
  for (int turn = 0; busy && turn < kMostTurns; ++turn) {
    running_.swap(posted_);
    lock.unlock();
    if (turn == 0) {
      epoll_->submit();
      epoll_->check();
    }
    busy = run_turn();
    lock.lock();
    busy = busy || !posted_.empty();
  }
  awake_ = false;
  if (busy) {
    wake_if_asleep();
  }
  lock.unlock();
  epoll_->submit();
  epoll_->set_alarm(scheduler_.next_due());
  running_on_.store({}, std::memory_order_relaxed);
  return busy;
}

/// Returns false if the worker has prepared to sleep.
bool EpollWorker::run_turn() {
  const TimePoint began = now();
  scheduler_.begin_turn(began);
  for (Task& task : running_) {
    std::exchange(task, {})();
  }
  running_.clear();
  epoll_->run_ready();
  const bool pollers_busy = scheduler_.run_pollers();
  scheduler_.run_timers();
  scheduler_.run_deferred();
  return pollers_busy || !scheduler_.prepare_to_sleep() || scheduler_.next_due() <= began;
}

// Waking.

/// Under the mutex, so that the worker cannot run the task and be destroyed meanwhile.
void EpollWorker::wake_if_asleep() {
  if (!std::exchange(awake_, true)) {
    options_.driver ? options_.driver->wake() : epoll_->ring();
  }
}

/// With `single_thread`, the application's own handlers reach timers, deferred tasks and watches.
void EpollWorker::note_new_work() {
  if (!in_callback()) {
    const std::lock_guard lock(mutex_);
    wake_if_asleep();
  }
}

void EpollWorker::post(Task task) {
  const std::lock_guard lock(mutex_);
  if (!stopped_ && task) {
    posted_.push_back(std::move(task));
    wake_if_asleep();
  }
}

void EpollWorker::stop() {
  std::vector<Task> never_run;  // Outlives the lock, as they may own anything.
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  never_run.swap(posted_);
}

std::shared_ptr<void> EpollWorker::keep_in_use() {
  count_user(1);
  return {this, [self = weak_from_this().lock()](void* /*same*/) { self->count_user(-1); }};
}

/// The loop looks at in_use() after run_once(), so one that is under way will see the change.
void EpollWorker::count_user(int change) {
  const std::lock_guard lock(mutex_);
  users_ += change;
  wake_if_asleep();
}

// The rest of Worker.

bool EpollWorker::is_current() const {
  const void* mark = options_.single_thread ? ThreadMark::find() : nullptr;
  return (mark != nullptr && mark == loop_thread_mark_.load(std::memory_order_relaxed)) ||
         in_callback();
}

uint64_t EpollWorker::random() { return kernel_random(); }

std::unique_ptr<Timer> EpollWorker::make_timer(Task task) {
  MSGR_ASSERT(is_current());
  return scheduler_.make_timer(std::move(task));
}

std::unique_ptr<Deferred> EpollWorker::make_deferred(Task task) {
  MSGR_ASSERT(is_current());
  return scheduler_.make_deferred(std::move(task));
}

Result<std::unique_ptr<Watch>> EpollWorker::watch(int descriptor, Task on_readable,
                                                  Task on_writable) {
  MSGR_ASSERT(is_current());
  return epoll_->watch(descriptor, std::move(on_readable), std::move(on_writable));
}

std::unique_ptr<PollHook> EpollWorker::add_poller(Poller& poller) {
  MSGR_ASSERT(is_current());
  return scheduler_.add_poller(poller);
}

}  // namespace msgr
