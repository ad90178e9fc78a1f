#include "msg/async/loop/Scheduler.h"

namespace msgr {

void Scheduler::TimerEntry::set(TimePoint when) {
  cancel();
  due = when;
  scheduler.timers_.insert(*this);
  scheduler.note_new_work();
}

void Scheduler::TimerEntry::cancel() {
  SetHook::unlink();
  ListHook::unlink();
}

void Scheduler::DeferredEntry::schedule() {
  if (!is_linked()) {
    (last_turn == scheduler.turn_ ? scheduler.deferred_to_next_turn_ : scheduler.deferred_)
        .push_back(*this);
    scheduler.note_new_work();
  }
}

std::unique_ptr<Timer> Scheduler::make_timer(Task task) {
  return std::make_unique<TimerEntry>(*this, task ? std::move(task) : [] {});
}

std::unique_ptr<Deferred> Scheduler::make_deferred(Task task) {
  return std::make_unique<DeferredEntry>(*this, task ? std::move(task) : [] {});
}

std::unique_ptr<PollHook> Scheduler::add_poller(Poller& poller) {
  auto entry = std::make_unique<PollerEntry>(poller);
  pollers_.push_back(*entry);
  note_new_work();
  return entry;
}

void Scheduler::begin_turn(TimePoint now) {
  ++turn_;
  carried_over_.splice(carried_over_.end(), deferred_to_next_turn_);
  while (next_due() <= now) {
    due_timers_.push_back(*timers_.begin());
    timers_.erase(timers_.begin());
  }
}

bool Scheduler::run_pollers() { return any_poller_answers(&Poller::poll, true); }

bool Scheduler::run_timers() {
  const bool any = !due_timers_.empty();
  while (!due_timers_.empty()) {
    const TimerEntry& timer = due_timers_.front();
    due_timers_.pop_front();
    timer.task();
  }
  return any;
}

bool Scheduler::run_deferred() {
  const bool any = !deferred_.empty() || !carried_over_.empty();
  while (!deferred_.empty() || !carried_over_.empty()) {
    // Long work, such as a bulk transfer, lets this turn's replies go first.
    List<DeferredEntry>& list = deferred_.empty() ? carried_over_ : deferred_;
    DeferredEntry& entry = list.front();
    list.pop_front();
    entry.last_turn = turn_;
    entry.task();
  }
  return any;
}

bool Scheduler::prepare_to_sleep() {
  return deferred_to_next_turn_.empty() && !any_poller_answers(&Poller::prepare_to_sleep, false) &&
         deferred_.empty() && deferred_to_next_turn_.empty();
}

bool Scheduler::any_poller_answers(bool (Poller::*method)(), bool answer) {
  bool any = false;
  // No iterator is held across a call, which may add and remove pollers.
  List<PollerEntry> waiting;
  waiting.swap(pollers_);
  while (!waiting.empty()) {
    PollerEntry& entry = waiting.front();
    waiting.pop_front();
    pollers_.push_back(entry);
    any |= (entry.poller.*method)() == answer;
  }
  return any;
}

}  // namespace msgr
