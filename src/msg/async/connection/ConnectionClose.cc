// A connection's events for the dispatch thread, and the ways in which it ends.

#include "msg/async/connection/AsyncConnection.h"

namespace msgr {
namespace {

/// A peer that flaps while the dispatch thread is blocked must not grow the queue for ever.
constexpr unsigned kMaxQueuedEvents = 1024;

Error closed_here() { return {Errc::closed, "the connection was closed by this end"}; }

}  // namespace

void AsyncConnection::notify(Callback<void(Dispatcher&, const ConnectionRef&)> call,
                             Droppable droppable, Place place) {
  receiver_.flush();
  if (queued_events_ >= kMaxQueuedEvents && droppable == Droppable::yes) {
    return;
  }
  ++queued_events_;
  Task event = [self = shared_from_this(), call = std::move(call)] {
    --self->queued_events_;
    for (Dispatcher* dispatcher : self->core_->dispatchers) {
      if (!self->marked_down()) {
        call(*dispatcher, self);
      }
    }
  };
  Inbox empty;  // An event passes through it at once.
  core_->dispatch_queue->push_event(place == Place::in_order ? inbox_ : empty, event);
}

/// A handler that found the queue full may have paused delivery until it hears this, and then the
/// connection's other events wait too.
void AsyncConnection::report_send_room() {
  notify([](Dispatcher& to, const ConnectionRef& self) { to.ms_handle_send_room(self); },
         Droppable::no, Place::ahead_of_messages);
}

/// Runs `action` on the worker with no error. If the connection has closed, it gets the reason,
/// after the connection's last event.
void AsyncConnection::run_or_refuse(Completion action) {
  const auto shared = std::make_shared<Completion>(std::move(action));
  if (submit([shared] { (*shared)({}); })) {
    return;
  }
  if (core_->fork_guard->in_child()) {
    (*shared)(ForkGuard::error());
    return;
  }
  Task event = [self = shared_from_this(), shared] {
    (*shared)({Errc::closed, "the connection is closed: " + self->last_error().message()});
  };
  // The mailbox closes a little before the last event is queued, and this must not overtake it.
  if (const std::lock_guard lock(published_mutex_); !last_event_over_) {
    latecomers_.push_back(std::move(event));
    return;
  }
  if (!core_->dispatch_queue->push_event(inbox_, event)) {
    event();
  }
}

void AsyncConnection::mark_down(Task done) {
  if (!core_->fork_guard->in_child()) {
    marked_down_ = true;
    publish_closed(closed_here());
    core_->dispatch_queue->discard(inbox_);
  }
  if (!done) {
    submit([this] { close(closed_here()); });
    return;
  }
  run_or_refuse([this, done = std::move(done)](const Error& refusal) mutable {
    if (refusal) {
      done();
      return;
    }
    closing_.completions.emplace_back([done = std::move(done)](const Error&) { done(); });
    close(closed_here());
  });
}

void AsyncConnection::close_after_flush(Completion done) {
  refusing_ = true;
  if (!done) {
    done = [](const Error&) {};
  }
  run_or_refuse([this, done = std::move(done)](const Error& refusal) mutable {
    if (refusal) {
      done(refusal);
      return;
    }
    closing_.completions.push_back(std::move(done));
    closing_.after_flush = true;
    check_flushed();
  });
}

void AsyncConnection::check_flushed() {
  if (!closing_.after_flush || phase_ == Phase::closed || send_account_.bytes() != 0) {
    return;
  }
  if (session_.lossy() && phase_ == Phase::ready && !loopback_) {
    if (!std::exchange(closing_.probed, true)) {
      signals_.flush_probe = true;
      link_->flush_soon();
    }
  } else if (!std::exchange(closing_.flushed, true)) {
    // In a later turn, so that our own last acknowledgement goes out.
    submit([this] { close(closed_here()); });
  }
}

void AsyncConnection::mark_disposable() {
  disposable_ = true;
  wake();
}

void AsyncConnection::set_phase(Phase phase) {
  if (std::exchange(phase_, phase) == Phase::standby) {
    core_->connections.leave_standby(id_);
  }
  send_account_.set_connected(phase == Phase::ready, weak_from_this());
  if (phase == Phase::dialling || phase == Phase::backing_off) {
    send_account_.end_overdraft();  // It never makes way, so it must not keep others from it.
  }
  const ConnectionState shown = phase == Phase::ready     ? ConnectionState::ready
                                : phase == Phase::standby ? ConnectionState::standby
                                : phase == Phase::closed  ? ConnectionState::closed
                                                          : ConnectionState::connecting;
  const std::lock_guard lock(published_mutex_);
  if (state_ != ConnectionState::closed) {
    state_ = shown;
  }
}

/// Any thread. The first reason stays.
void AsyncConnection::publish_closed(const Error& reason) {
  core_->connections.hide(id_);
  const std::lock_guard lock(published_mutex_);
  if (state_ != ConnectionState::closed) {
    last_error_ = reason;
    state_ = ConnectionState::closed;
    refusing_ = true;
  }
}

void AsyncConnection::reset(const Error& reason) {
  closing_.report_reset = true;
  close(reason);
}

void AsyncConnection::close(const Error& reason) {
  if (phase_ == Phase::closed) {
    return;
  }
  publish_closed(reason);
  set_phase(Phase::closed);
  drop_link(reason);
  timer_.reset();
  task_timer_.reset();
  timed_tasks_.clear();
  sender_.discard_all();
  for (const Completion& attempt : std::exchange(awaiting_socket_, {})) {
    attempt(reason);
  }
  MessageQueue last_mail = mailbox_.close();
  taken_mail_.append(last_mail);
  run_taken_mail();
  send_account_.stop_waiting(weak_from_this());
  if (send_account_.awaits_room()) {
    report_send_room();
  }

  // Our callers are still using the connection, and the last event drops the table's reference.
  worker().post([self = shared_from_this(), activity = std::move(activity_)] {});
  Task event = [self = shared_from_this(), closing = std::move(closing_)] {
    self->run_last_event(closing);
  };
  core_->dispatch_queue->push_event(inbox_, event);
}

void AsyncConnection::run_last_event(const Closing& closing) {
  const ConnectionRef self = shared_from_this();
  const Error reason = last_error();
  for (Dispatcher* dispatcher : core_->dispatchers) {
    if (closing.report_reset && !marked_down()) {
      dispatcher->ms_handle_reset(self, reason);
    }
  }
  core_->connections.remove(id_);
  for (const Completion& done : closing.completions) {
    done(closing.flushed ? closing.lost : reason);
  }
  std::shared_ptr<void> state;  // Outlives the lock.
  std::unique_lock lock(published_mutex_);
  while (!latecomers_.empty()) {
    std::vector<Task> due = std::exchange(latecomers_, {});
    lock.unlock();
    for (Task& task : due) {
      std::exchange(task, {})();
    }
    lock.lock();
  }
  last_event_over_ = true;
  state.swap(user_state_);
}

}  // namespace msgr
