#include "msg/async/loop/Agenda.h"

namespace msgr {

void Agenda::TimerEntry::set(TimePoint when) {
  cancel();
  due = when;
  agenda.timers_.insert(*this);
}

void Agenda::TimerEntry::cancel() {
  SetHook::unlink();
  ListHook::unlink();
}

void Agenda::DeferredEntry::schedule() {
  if (!is_linked()) {
    (last_turn == agenda.turn_ ? agenda.deferred_to_next_turn_ : agenda.deferred_).push_back(*this);
  }
}

std::unique_ptr<Timer> Agenda::make_timer(Task task) {
  return std::make_unique<TimerEntry>(*this, std::move(task));
}

std::unique_ptr<Deferred> Agenda::make_deferred(Task task) {
  return std::make_unique<DeferredEntry>(*this, std::move(task));
}

std::unique_ptr<PollHook> Agenda::add_poller(Poller& poller) {
  auto entry = std::make_unique<PollerEntry>(poller);
  pollers_.push_back(*entry);
  return entry;
}

void Agenda::begin_turn(TimePoint now) {
  ++turn_;
  carried_over_.splice(carried_over_.end(), deferred_to_next_turn_);
  while (next_due() <= now) {
    due_timers_.push_back(*timers_.begin());
    timers_.erase(timers_.begin());
  }
}

bool Agenda::run_pollers() { return any_poller_answers(&Poller::poll, true); }

bool Agenda::run_timers() {
  const bool any = !due_timers_.empty();
  while (!due_timers_.empty()) {
    const TimerEntry& timer = due_timers_.front();
    due_timers_.pop_front();
    timer.task();
  }
  return any;
}

bool Agenda::run_deferred() {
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

bool Agenda::prepare_to_sleep() {
  return deferred_to_next_turn_.empty() && !any_poller_answers(&Poller::prepare_to_sleep, false) &&
         deferred_.empty() && deferred_to_next_turn_.empty();
}

bool Agenda::any_poller_answers(bool (Poller::*method)(), bool answer) {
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
