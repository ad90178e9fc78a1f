#pragma once

#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "msg/async/LoopWorker.h"
#include "msg/async/loop/EpollSet.h"
#include "msg/async/loop/Scheduler.h"

namespace msgr {

/// The one implementation of LoopWorker.
class EpollWorker final : public LoopWorker, public std::enable_shared_from_this<EpollWorker> {
 public:
  explicit EpollWorker(LoopWorkerOptions options) : options_(std::move(options)) {}
  /// Null if `worker` is of another kind.
  static EpollWorker* from(Worker& worker) { return dynamic_cast<EpollWorker*>(&worker); }
  Error open();

  enum class Borrowed { refused, idle, busy };
  /// Does the work of run_once() for a caller that waits for this worker, if the application's loop
  /// cannot do it: the caller is its thread, that thread has ended, or the loop has never run.
  Borrowed borrow();
  /// Whether the caller is within one of this worker's callbacks.
  bool in_callback() const {
    return running_on_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }

  int descriptor() const override { return epoll_->descriptor(); }
  void run_once() override;
  bool in_use() const override { return users_ > 0; }
  std::shared_ptr<void> keep_in_use() override;
  void stop() override;

  void post(Task task) override;
  bool is_current() const override;
  TimePoint now() const override { return std::chrono::steady_clock::now(); }
  std::chrono::system_clock::time_point wall_clock() const override {
    return std::chrono::system_clock::now();
  }
  uint64_t random() override;
  std::unique_ptr<Timer> make_timer(Task task) override;
  std::unique_ptr<Deferred> make_deferred(Task task) override;
  Result<std::unique_ptr<Watch>> watch(int descriptor, Task on_readable, Task on_writable) override;
  std::unique_ptr<PollHook> add_poller(Poller& poller) override;

 private:
  void adopt_this_thread();
  bool run() noexcept;
  bool run_turn();
  void note_new_work();
  void count_user(int change);
  void wake_if_asleep();

  const LoopWorkerOptions options_;
  std::atomic<int> users_ = 0;

  std::mutex run_mutex_;  // Held while the worker runs. It guards the writing of these three.
  std::atomic<std::thread::id> running_on_;
  /// The thread that called run_once() last. The pointer expires when that thread ends.
  std::weak_ptr<void> loop_thread_;
  std::atomic<const void*> loop_thread_mark_ = nullptr;

  // The worker's own.
  std::unique_ptr<EpollSet> epoll_;
  Scheduler scheduler_;
  std::unique_ptr<Timer> housekeeping_;
  std::vector<Task> running_;

  std::mutex mutex_;
  std::vector<Task> posted_;
  bool awake_ = false;  // It is running, or the loop has been asked to run it.
  bool stopped_ = false;
};

}  // namespace msgr
