#pragma once

#include <deque>
#include <string>
#include <vector>

#include "msg/async/Worker.h"
#include "test/msgr/sim/network/Simulation.h"

namespace msgr::sim {

/// An event loop on the virtual clock. It wakes late by a random time, and other workers run
/// between the tasks of its turn, as they would with threads. It fails the run if one of its
/// handles is used from elsewhere.
class SimWorker final : public Worker {
 public:
  SimWorker(Simulation& simulation, std::string name, Duration max_lag)
      : simulation_(simulation), name_(std::move(name)), max_lag_(max_lag) {}

  void post(Task task) override;
  bool is_current() const override { return running_; }
  TimePoint now() const override { return simulation_.now(); }
  std::chrono::system_clock::time_point wall_clock() const override;
  uint64_t random() override { return simulation_.random(); }
  std::unique_ptr<Timer> make_timer(Task task) override;
  std::unique_ptr<Deferred> make_deferred(Task task) override;
  Result<std::unique_ptr<Watch>> watch(int descriptor, Task on_readable, Task on_writable) override;
  std::unique_ptr<PollHook> add_poller(Poller& poller) override;

  /// A frozen worker runs nothing, and catches up when it thaws.
  void set_frozen(bool frozen);
  bool was_frozen_since(TimePoint time) const { return frozen_ || thawed_at_ >= time; }
  Duration max_lag() const { return max_lag_; }
  /// `observer` runs after each task, so it sees every state that a task leaves behind.
  void observe_with(Task observer) { observer_ = std::move(observer); }
  bool idle() const { return !in_turn_ && posted_.empty() && deferred_.empty(); }
  size_t live_handles() const { return live_handles_; }
  void require_current(std::string_view action) const;

 private:
  struct Slot;
  class Handle;

  void wake();
  void step();
  void run_deferred();
  void run(const Task& task);

  Simulation& simulation_;
  std::string name_;
  Duration max_lag_;
  Task observer_;
  std::deque<Task> posted_;
  size_t left_in_turn_ = 0;
  std::vector<std::weak_ptr<Slot>> deferred_;
  uint64_t turn_ = 0;
  size_t live_handles_ = 0;
  bool in_turn_ = false;
  bool awake_ = false;
  bool running_ = false;
  bool frozen_ = false;
  TimePoint thawed_at_;
};

}  // namespace msgr::sim
