#include "test/msgr/sim/network/SimWorker.h"

#include <stdexcept>
#include <utility>

namespace msgr::sim {

/// Shared, so that a task outlives a handle that it destroys.
struct SimWorker::Slot {
  Task task;
  uint64_t setting = 0;
  uint64_t last_turn = 0;
  bool scheduled = false;
};

class SimWorker::Handle final : public Timer, public Deferred {
 public:
  Handle(SimWorker& worker, Task task) : worker_(worker) {
    worker_.require_current("making a timer or deferred task");
    slot_->task = std::move(task);
    ++worker_.live_handles_;
  }
  ~Handle() override {
    worker_.require_current("destroying a timer or deferred task");
    --worker_.live_handles_;
  }

  void set(TimePoint due) override {
    cancel();
    const Setting setting{slot_, slot_->setting};
    worker_.simulation_.at(due, [&worker = worker_, setting] {
      if (setting.if_current()) {
        worker.post([setting] {
          if (const auto slot = setting.if_current()) {
            slot->task();
          }
        });
      }
    });
  }

  void cancel() override {
    worker_.require_current("using a timer");
    ++slot_->setting;
  }

  void schedule() override {
    worker_.require_current("scheduling a deferred task");
    if (!std::exchange(slot_->scheduled, true)) {
      worker_.deferred_.push_back(slot_);
    }
  }

 private:
  struct Setting {
    std::shared_ptr<Slot> if_current() const {
      auto held = slot.lock();
      return held && held->setting == number ? held : nullptr;
    }

    std::weak_ptr<Slot> slot;
    uint64_t number;
  };

  SimWorker& worker_;
  std::shared_ptr<Slot> slot_ = std::make_shared<Slot>();
};

void SimWorker::post(Task task) {
  posted_.push_back(std::move(task));
  wake();
}

std::chrono::system_clock::time_point SimWorker::wall_clock() const {
  using Clock = std::chrono::system_clock;
  return Clock::time_point(
      std::chrono::duration_cast<Clock::duration>(1'700'000'000s + now().time_since_epoch()));
}

std::unique_ptr<Timer> SimWorker::make_timer(Task task) {
  return std::make_unique<Handle>(*this, std::move(task));
}

std::unique_ptr<Deferred> SimWorker::make_deferred(Task task) {
  return std::make_unique<Handle>(*this, std::move(task));
}

Result<std::unique_ptr<Watch>> SimWorker::watch(int /*descriptor*/, Task /*on_readable*/,
                                                Task /*on_writable*/) {
  return Error(Errc::not_supported, "a simulated worker has no descriptors");
}

std::unique_ptr<PollHook> SimWorker::add_poller(Poller& /*poller*/) {
  throw std::logic_error("a simulated worker has no devices to poll");
}

void SimWorker::set_frozen(bool frozen) {
  if (std::exchange(frozen_, frozen)) {
    thawed_at_ = now();
  }
  wake();
}

void SimWorker::require_current(std::string_view action) const {
  if (!running_) {
    simulation_.fail("wrong thread: {} away from worker {}", action, name_);
  }
}

void SimWorker::wake() {
  if (!awake_ && !frozen_ && !idle()) {
    awake_ = true;
    simulation_.after(simulation_.up_to(simulation_.one_in(16) ? max_lag_ : 4us),
                      [this] { step(); });
  }
}

void SimWorker::step() {
  if (!frozen_) {
    running_ = true;
    if (!std::exchange(in_turn_, true)) {
      ++turn_;
      left_in_turn_ = posted_.size();
    }
    bool preempted = false;
    for (; left_in_turn_ > 0 && !preempted; --left_in_turn_) {
      const Task task = std::move(posted_.front());
      posted_.pop_front();
      run(task);
      preempted = simulation_.one_in(8);
    }
    if (!preempted) {
      run_deferred();
      in_turn_ = false;
    }
    running_ = false;
  }
  awake_ = false;
  wake();
}

void SimWorker::run(const Task& task) {
  task();
  if (observer_) {
    observer_();
  }
}

void SimWorker::run_deferred() {
  std::vector<std::weak_ptr<Slot>> next_turn;
  size_t next = 0;
  while (next < deferred_.size()) {  // The tasks add to it.
    if (const std::shared_ptr<Slot> slot = deferred_[next++].lock()) {
      if (std::exchange(slot->last_turn, turn_) == turn_) {
        next_turn.push_back(slot);
      } else {
        slot->scheduled = false;
        run(slot->task);
      }
    }
  }
  deferred_.assign(next_turn.begin(), next_turn.end());
}

}  // namespace msgr::sim
