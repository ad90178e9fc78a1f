#pragma once

#include <map>

#include "msg/async/core/MessengerCore.h"
#include "msg/async/dispatch/Mailbox.h"

namespace msgr {

/// Runs a connection's work one piece at a time, in order, on the worker that owns the connection.
/// That worker can change, and the work that is waiting then moves along.
class Strand {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    /// Any thread. Keeps the strand alive while work for it is posted to a worker.
    virtual std::shared_ptr<void> keep_alive() = 0;
    /// A submitted message has come to its turn.
    virtual void on_submitted(MessagePtr message) = 0;
    /// The time that was given to set_alarm() has come.
    virtual void on_alarm() = 0;
  };

  Strand(Owner& owner, WorkerSlot& slot) : owner_(owner), reader_(&slot), slot_(&slot) {}

  // Any thread. After close() these return false, and the caller keeps its message.
  bool submit(Task task);
  bool submit(MessagePtr& message);
  /// Any thread. Whether the caller is on the worker, and would overtake nothing by acting now.
  bool may_run_inline() const {
    const WorkerSlot* slot = reader_.load(std::memory_order_acquire);
    return slot != nullptr && slot->worker->is_current() && mailbox_.open_and_empty() &&
           taken_.empty();
  }

  // The rest is for the owning worker.

  WorkerSlot& slot() const { return *slot_; }
  Worker& worker() const { return *slot_->worker; }
  void run_at(TimePoint due, Task task);
  /// Replaces any earlier setting; TimePoint::max() is never. It rings before the timed tasks that
  /// are due with it.
  void set_alarm(TimePoint due);
  /// Runs `on_arrival` on `slot`, before any other work. Only a submitted task may ask for another
  /// worker, and the move begins when that task has returned.
  void move_to(WorkerSlot& slot, Task on_arrival);
  /// Refuses further work, runs what was submitted, and drops the timed tasks.
  void close();

 private:
  bool push(detail::Bookkeeping& item);
  void run(MessageQueue mail);
  void run_due_tasks();
  void set_timer();

  Owner& owner_;
  Mailbox mailbox_;
  std::atomic<WorkerSlot*> reader_;  // Of the mailbox: `slot_`, or null during a move.
  WorkerSlot* slot_;
  MessageQueue taken_;
  Task departure_;  // Begins the move that the running task has asked for.
  std::multimap<TimePoint, Task> timed_tasks_;
  TimePoint alarm_ = TimePoint::max();
  std::unique_ptr<Timer> timer_;
};

}  // namespace msgr
