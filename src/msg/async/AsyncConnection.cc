#include "msg/async/AsyncConnection.h"

#include <fmt/core.h>

#include <array>

namespace msgr {
namespace {

/// A peer that flaps while the dispatch thread is blocked must not grow the queue for ever.
constexpr unsigned kMaxQueuedEvents = 1024;

Error closed_here() { return {Errc::closed, "the connection was closed by this end"}; }

}  // namespace

std::string_view to_string(ConnectionState state) {
  constexpr std::array<std::string_view, 4> kNames = {"connecting", "ready", "standby", "closed"};
  return kNames.at(static_cast<size_t>(state));
}

AsyncConnection::AsyncConnection(std::shared_ptr<Core> core, WorkerSlot& slot, ConnectionInfo info)
    : core_(std::move(core)),
      id_(core_->tick()),
      owner_(&slot),
      session_id_(id_),
      info_(std::move(info)),
      slot_(&slot),
      sender_(*this, *core_),
      receiver_(*this, *core_, inbox_) {}

AsyncConnection::Ref AsyncConnection::make_closed(const std::shared_ptr<Core>& core,
                                                  EntityType type, AddressList addresses,
                                                  Error reason) {
  ConnectionInfo info;
  info.peer_name.type = type;
  info.peer_addresses = std::move(addresses);
  auto connection = std::make_shared<AsyncConnection>(core, core->slots.front(), std::move(info));
  connection->phase_ = Phase::closed;
  connection->state_ = ConnectionState::closed;
  connection->refusing_ = true;
  connection->last_event_over_ = true;
  connection->last_error_ = std::move(reason);
  connection->mailbox_.close();
  return connection;
}

/// Makes the connection known to other threads, unless the table has one for the peer already.
Result<AsyncConnection::Ref> AsyncConnection::enlist(const PeerRules& rules,
                                                     const AddressList& filed_under,
                                                     size_t max_connections) {
  activity_ = core_->activity.lock();
  if (!activity_) {
    return Error(Errc::closed, "the messenger has been shut down");
  }
  set_rules(rules);
  return core_->connections.add(id_, shared_from_this(), filed_under, max_connections);
}

void AsyncConnection::set_rules(const PeerRules& rules) {
  session_ = protocol::Session(rules.policy);
  receiver_.set_rules(weak_from_this(), rules);
  const std::lock_guard lock(published_mutex_);
  published_policy_ = rules.policy;
  info_.lossy = rules.policy.lossy;
}

// The mailbox.

bool AsyncConnection::submit(detail::Bookkeeping& item) {
  const Mailbox::Pushed pushed = mailbox_.push(item);
  // A connection that is moving, or has moved since, looks at its mail when it arrives.
  if (WorkerSlot* slot = pushed == Mailbox::Pushed::first ? owner_.load() : nullptr) {
    slot->worker->post([self = shared_from_this(), slot] {
      if (self->owner_ == slot) {
        self->drain_mailbox();
      }
    });
  }
  return pushed != Mailbox::Pushed::refused;
}

bool AsyncConnection::submit(Task task) {
  if (core_->fork_guard->in_child()) {
    return false;
  }
  auto* item = new QueuedTask(std::move(task));
  if (submit(*item)) {
    return true;
  }
  delete item;
  return false;
}

void AsyncConnection::drain_mailbox() {
  MessageQueue mail = mailbox_.take();
  taken_mail_.append(mail);
  run_taken_mail();
}

void AsyncConnection::run_taken_mail() {
  while (!taken_mail_.empty()) {
    if (taken_mail_.front_is_task()) {
      taken_mail_.pop_task()();
      if (departure_) {
        // The rest of the mail moves along, and this thread may touch nothing more.
        std::exchange(departure_, {})();
        return;
      }
    } else if (may_enqueue(taken_mail_.front())) {
      enqueue(taken_mail_.pop_front());
    } else {
      sender_.discard(taken_mail_.pop_front());
    }
  }
}

void AsyncConnection::wake() {
  if (!woken_.exchange(true)) {
    submit([this] {
      woken_ = false;
      attend();
    });
  }
}

void AsyncConnection::attend() {
  if (phase_ == Phase::closed) {
    return;
  }
  if (sender_.take_room_news(weak_from_this())) {
    // A handler that found the queue full may have paused delivery until it hears this.
    notify([](Dispatcher& to, const ConnectionRef& self) { to.ms_handle_send_room(self); },
           Droppable::no, Place::ahead_of_messages);
  }
  if (loopback_) {
    pump_loopback();
  } else if (phase_ == Phase::ready) {
    link_->resume();
    link_->flush_soon();
  } else if (phase_ == Phase::standby && disposable_) {
    reset({Errc::connection_lost, "the session is disposable and has no socket"});
  } else if (phase_ == Phase::standby && has_work() && can_dial()) {
    begin_dialling();
  }
}

// Sending.

SendResult AsyncConnection::send_message(MessagePtr message, SendOptions options) {
  const auto refuse = [&message](Error error) {
    return SendResult{std::move(error), std::move(message)};
  };
  const auto refuse_as_closed = [&] {
    const Error cause = state() == ConnectionState::closed ? last_error() : Error();
    return refuse({Errc::closed, cause ? "the connection is closed: " + cause.message()
                                       : "the connection is closing"});
  };
  if (!message) {
    return refuse({Errc::invalid_argument, "there is no message to send"});
  }
  if (core_->fork_guard->in_child()) {
    return refuse(ForkGuard::error());
  }
  if (refusing_.load(std::memory_order_acquire)) {
    return refuse_as_closed();
  }
  if (message->size() > core_->settings.max_message_bytes) {
    return refuse(
        {Errc::too_large, fmt::format("a message of {} bytes is over ms_max_message_bytes ({})",
                                      message->size(), core_->settings.max_message_bytes)});
  }
  if (Error error = sender_.reserve(queue_cost(*message))) {
    wake();
    return refuse(std::move(error));
  }

  detail::Bookkeeping as_received = std::exchange(
      notes(*message), {.on_outcome = std::move(options.on_outcome), .session = options.session});
  const WorkerSlot* slot = owner_.load(std::memory_order_acquire);
  if (slot != nullptr && slot->worker->is_current() && mailbox_.open_and_empty() &&
      taken_mail_.empty() && may_enqueue(*message)) {
    enqueue(std::move(message));
    return {};
  }
  Message* raw = message.release();
  if (submit(notes(*raw))) {
    return {};
  }
  message.reset(raw);
  notes(*message) = std::move(as_received);
  sender_.unreserve(queue_cost(*message));
  return refuse_as_closed();
}

bool AsyncConnection::may_enqueue(const Message& message) const {
  return phase_ != Phase::closed && !closing_.after_flush &&
         (message.session() == 0 || message.session() == session());
}

void AsyncConnection::enqueue(MessagePtr message) {
  sender_.push(std::move(message));
  if (phase_ == Phase::ready && !loopback_) {
    link_->flush_soon();
  } else if (phase_ == Phase::standby || loopback_) {
    wake();
  }
}

void AsyncConnection::on_messages_settled() {
  if (sender_.awaits_room()) {
    wake();
  }
  check_flushed();
}

void AsyncConnection::send_keepalive() {
  keepalive_wanted_ = true;
  wake();
}

// The application's tasks and state.

bool AsyncConnection::post(Task task) {
  return state() != ConnectionState::closed && (!task || submit(std::move(task)));
}

bool AsyncConnection::post_after(Duration delay, Task task) {
  const TimePoint now = core_->slots.front().worker->now();
  const TimePoint due = now + std::min(delay, TimePoint::max() - now);
  return post([this, due, task = std::move(task)]() mutable {
    if (phase_ != Phase::closed && task) {
      timed_tasks_.emplace(due, std::move(task));
      arm_task_timer();
    }
  });
}

void AsyncConnection::arm_task_timer() {
  if (timed_tasks_.empty()) {
    return;
  }
  if (!task_timer_) {
    task_timer_ = worker().make_timer([this] { run_due_tasks(); });
  }
  task_timer_->set(timed_tasks_.begin()->first);
}

void AsyncConnection::run_due_tasks() {
  const TimePoint now = worker().now();
  while (!timed_tasks_.empty() && timed_tasks_.begin()->first <= now && !marked_down()) {
    timed_tasks_.extract(timed_tasks_.begin()).mapped()();
  }
  arm_task_timer();
}

void AsyncConnection::set_paused(bool paused) {
  if (!core_->fork_guard->in_child()) {
    core_->dispatch_queue->set_paused(inbox_, paused);
    wake();
  }
}

void AsyncConnection::set_user_state(std::shared_ptr<void> state) {
  const std::lock_guard lock(published_mutex_);
  if (!last_event_over_) {
    user_state_.swap(state);
  }
}

std::shared_ptr<void> AsyncConnection::untyped_user_state() const {
  const std::lock_guard lock(published_mutex_);
  return user_state_;
}

ConnectionInfo AsyncConnection::info() const {
  const std::lock_guard lock(published_mutex_);
  return info_;
}

Error AsyncConnection::last_error() const {
  const std::lock_guard lock(published_mutex_);
  return last_error_;
}

ConnectionStats AsyncConnection::stats() const {
  ConnectionStats stats;
  counters_.add_to(stats.counters);
  stats.send_queue_bytes = sender_.bytes();
  const std::lock_guard lock(published_mutex_);
  stats.waiting_for = Admission::name_of(inbox_.paused() ? Obstacle::paused : receiver_.obstacle(),
                                         published_policy_);
  return stats;
}

void AsyncConnection::log(LogLevel level, std::string_view text) const {
  if (core_->log.enabled(level)) {
    const ConnectionInfo peer = info();
    core_->log.write(
        level,
        fmt::format("{} at {}: {}",
                    peer.peer_name.type == EntityType::any ? "peer" : peer.peer_name.to_string(),
                    to_string(peer.peer_addresses), text));
  }
}

// Events and closing.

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
  if (!closing_.after_flush || phase_ == Phase::closed || !sender_.empty()) {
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
