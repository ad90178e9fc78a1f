#include "msg/async/connection/Strand.h"

#include <algorithm>

#include "msg/os/Assert.h"

namespace msgr {

bool Strand::push(detail::Bookkeeping& item) {
  const Mailbox::Pushed pushed = mailbox_.push(item);
  // A strand that is moving, or has moved since, looks at its mail when it arrives.
  if (WorkerSlot* slot = pushed == Mailbox::Pushed::first ? reader_.load() : nullptr) {
    slot->worker->post([this, alive = owner_.keep_alive(), slot] {
      if (reader_ == slot) {
        run(mailbox_.take());
      }
    });
  }
  return pushed != Mailbox::Pushed::refused;
}

bool Strand::submit(Task task) {
  auto* item = new QueuedTask(std::move(task));
  if (push(*item)) {
    return true;
  }
  delete item;
  return false;
}

bool Strand::submit(MessagePtr& message) {
  Message* raw = message.release();
  if (push(notes(*raw))) {
    return true;
  }
  message.reset(raw);
  return false;
}

void Strand::run(MessageQueue mail) {
  taken_.append(mail);
  while (!taken_.empty()) {
    if (!taken_.front_is_task()) {
      owner_.on_submitted(taken_.pop_front());
      continue;
    }
    taken_.pop_task()();
    if (departure_) {
      std::exchange(departure_, {})();
      return;  // Another thread owns the rest of the mail now.
    }
  }
}

void Strand::move_to(WorkerSlot& slot, Task on_arrival) {
  MSGR_ASSERT(worker().is_current() && !departure_);
  if (&slot == slot_) {
    on_arrival();
    return;
  }
  timer_.reset();
  departure_ = [this, &slot, on_arrival = std::move(on_arrival)]() mutable {
    reader_ = nullptr;
    slot.worker->post(
        [this, alive = owner_.keep_alive(), &slot, on_arrival = std::move(on_arrival)] {
          reader_ = slot_ = &slot;
          set_timer();
          on_arrival();
          run(mailbox_.take());
        });
  };
}

void Strand::close() {
  MSGR_ASSERT(!departure_);
  run(mailbox_.close());
  timer_.reset();
  timed_tasks_.clear();
}

void Strand::run_at(TimePoint due, Task task) {
  MSGR_ASSERT(worker().is_current());
  timed_tasks_.emplace(due, std::move(task));
  set_timer();
}

void Strand::set_alarm(TimePoint due) {
  alarm_ = std::max(due, TimePoint());  // Nearer to min(), a loop's arithmetic would overflow.
  set_timer();
}

void Strand::set_timer() {
  const TimePoint due =
      timed_tasks_.empty() ? alarm_ : std::min(alarm_, timed_tasks_.begin()->first);
  if (due == TimePoint::max() || departure_) {
    return;
  }
  if (!timer_) {
    timer_ = worker().make_timer([this] { run_due_tasks(); });
  }
  timer_->set(due);
}

void Strand::run_due_tasks() {
  const TimePoint now = worker().now();
  if (alarm_ <= now) {
    alarm_ = TimePoint::max();
    owner_.on_alarm();
  }
  while (!timed_tasks_.empty() && timed_tasks_.begin()->first <= now) {
    timed_tasks_.extract(timed_tasks_.begin()).mapped()();
  }
  set_timer();
}

}  // namespace msgr
