#pragma once

#include <deque>
#include <list>

#include "msg/async/Worker.h"

namespace msgr::test {

/// A worker that runs only when a test says so, on a clock that the test moves.
class SteppedWorker final : public Worker {
 public:
  void post(Task task) override { posted_.push_back(std::move(task)); }
  bool is_current() const override { return running_; }
  TimePoint now() const override { return now_; }
  std::chrono::system_clock::time_point wall_clock() const override {
    return std::chrono::system_clock::time_point(now_.time_since_epoch());
  }
  uint64_t random() override { return 1; }
  std::unique_ptr<Timer> make_timer(Task task) override { return make(std::move(task)); }
  std::unique_ptr<Deferred> make_deferred(Task task) override { return make(std::move(task)); }
  Result<std::unique_ptr<Watch>> watch(int /*descriptor*/, Task /*on_readable*/,
                                       Task /*on_writable*/) override {
    return Error(Errc::not_supported, "this worker has no descriptors");
  }
  std::unique_ptr<PollHook> add_poller(Poller& /*poller*/) override { return nullptr; }

  /// Runs `first`, and then all that is posted or due.
  void run(Task first = {}) {
    if (first) {
      posted_.push_front(std::move(first));
    }
    running_ = true;
    while (run_one()) {
    }
    running_ = false;
  }

  /// Stops at each timer on the way.
  void advance(Duration time) {
    const TimePoint end = now_ + time;
    for (run(); now_ < end; run()) {
      now_ = end;
      for (const Handle* handle : handles_) {
        now_ = std::min(now_, handle->due);
      }
    }
  }

  size_t live_handles() const { return handles_.size(); }

 private:
  struct Handle final : Timer, Deferred {
    Handle(SteppedWorker& owner, Task to_run)
        : worker(owner), task(std::make_shared<Task>(std::move(to_run))) {
      worker.handles_.push_back(this);
    }
    ~Handle() override { worker.handles_.remove(this); }
    void set(TimePoint when) override { due = when; }
    void cancel() override { due = TimePoint::max(); }
    void schedule() override { due = worker.now_; }

    SteppedWorker& worker;
    std::shared_ptr<Task> task;
    TimePoint due = TimePoint::max();
  };

  std::unique_ptr<Handle> make(Task task) {
    return std::make_unique<Handle>(*this, std::move(task));
  }

  bool run_one() {
    if (!posted_.empty()) {
      const Task task = std::move(posted_.front());
      posted_.pop_front();
      task();
      return true;
    }
    for (Handle* handle : handles_) {
      if (handle->due <= now_) {
        handle->cancel();
        const std::shared_ptr<Task> task = handle->task;  // It may destroy its handle.
        (*task)();
        return true;
      }
    }
    return false;
  }

  std::list<Handle*> handles_;
  std::deque<Task> posted_;
  TimePoint now_{std::chrono::hours(1)};
  bool running_ = false;
};

}  // namespace msgr::test
