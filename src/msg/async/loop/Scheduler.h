#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>

#include "msg/async/Worker.h"

namespace msgr {

/// The timers, deferred tasks and pollers of one event loop. It reads no clock and makes no system
/// call, and it allocates only to make a handle. A callback may destroy any handle.
class Scheduler {
 public:
  std::unique_ptr<Timer> make_timer(Task task);
  std::unique_ptr<Deferred> make_deferred(Task task);
  std::unique_ptr<PollHook> add_poller(Poller& poller);

  /// `notify` is called whenever a timer is set, a task is scheduled or a poller is added.
  void on_new_work(Task notify) { notify_ = std::move(notify); }

  /// Decides which timers and deferred tasks run in this turn.
  void begin_turn(TimePoint now);
  /// These return whether there was any work.
  bool run_pollers();
  bool run_timers();
  bool run_deferred();

  bool has_pollers() const { return !pollers_.empty(); }
  /// Calls the pollers' prepare_to_sleep(). False if a poller or a deferred task has work.
  bool prepare_to_sleep();
  /// TimePoint::max() if no timer is set.
  TimePoint next_due() const { return timers_.empty() ? TimePoint::max() : timers_.begin()->due; }

 private:
  using Unlinks = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;
  using Uncounted = boost::intrusive::constant_time_size<false>;
  using ListHook = boost::intrusive::list_base_hook<Unlinks>;
  using SetHook = boost::intrusive::set_base_hook<Unlinks>;
  template <typename Entry>
  using List = boost::intrusive::list<Entry, Uncounted>;

  struct TimerEntry final : Timer, SetHook, ListHook {
    TimerEntry(Scheduler& owner, Task callback) : scheduler(owner), task(std::move(callback)) {}
    void set(TimePoint when) override;
    void cancel() override;
    bool operator<(const TimerEntry& other) const { return due < other.due; }

    Scheduler& scheduler;
    Task task;
    TimePoint due;
  };

  struct DeferredEntry final : Deferred, ListHook {
    DeferredEntry(Scheduler& owner, Task callback) : scheduler(owner), task(std::move(callback)) {}
    void schedule() override;

    Scheduler& scheduler;
    Task task;
    uint64_t last_turn = 0;
  };

  struct PollerEntry final : PollHook, ListHook {
    explicit PollerEntry(Poller& source) : poller(source) {}
    Poller& poller;
  };

  /// Calls `method` of every poller, and returns whether any gave `answer`.
  bool any_poller_answers(bool (Poller::*method)(), bool answer);

  void note_new_work() const {
    if (notify_) {
      notify_();
    }
  }

  Task notify_;
  uint64_t turn_ = 1;
  boost::intrusive::multiset<TimerEntry, Uncounted> timers_;
  List<TimerEntry> due_timers_;
  List<DeferredEntry> deferred_;
  List<DeferredEntry> carried_over_;  // From the turn before.
  List<DeferredEntry> deferred_to_next_turn_;
  List<PollerEntry> pollers_;
};

}  // namespace msgr
