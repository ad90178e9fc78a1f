#include "msg/async/connection/AsyncConnection.h"

#include <fmt/core.h>

#include <array>

namespace msgr {

std::string_view to_string(ConnectionState state) {
  constexpr std::array<std::string_view, 4> kNames = {"connecting", "ready", "standby", "closed"};
  return kNames.at(static_cast<size_t>(state));
}

AsyncConnection::AsyncConnection(std::shared_ptr<MessengerCore> core, WorkerSlot& slot,
                                 ConnectionInfo info)
    : core_(std::move(core)),
      id_(core_->tick()),
      owner_(&slot),
      session_id_(id_),
      worker_index_(core_->index_of(slot)),
      send_account_(core_->send_budget, core_->settings.send_queue_bytes),
      info_(std::move(info)),
      slot_(&slot),
      sender_(*this, send_account_),
      receiver_(*this, *core_, inbox_),
      send_watch_(core_->settings.send_stall_timeout) {}

AsyncConnection::Ref AsyncConnection::make_closed(const std::shared_ptr<MessengerCore>& core,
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
  look_for_room();
  check_flushed();
  if (loopback_) {
    pump_loopback();
  } else if (phase_ == Phase::ready) {
    link_->resume();
    link_->flush_soon();
  } else if (phase_ == Phase::standby && disposable_) {
    reset({Errc::connection_lost, "the session is disposable and has no socket"});
  } else if (phase_ == Phase::standby && has_work() && can_dial()) {
    begin_dialling();
  } else if (phase_ == Phase::standby && timer_due_ == standby_until_) {
    set_standby_timer();
  }
}

// Sending.

void AsyncConnection::look_for_room() {
  const bool was_in_line = send_account_.waits_for_others();
  if (send_account_.finds_room(weak_from_this())) {
    report_send_room();
    if (was_in_line) {
      Task pass_on = [core = core_] { core->send_budget.pass_on(); };
      Inbox empty;
      core_->dispatch_queue->push_event(empty, pass_on);
    }
  } else if (phase_ == Phase::ready && send_account_.waits_for_others()) {
    if (sender_.empty()) {
      note_shortage();  // Its peer has taken all that it was given.
    }
    send_watch_.on_shortage();
    watch_sending();
  }
}

void AsyncConnection::note_shortage() {
  own_shortage_ = worker().now();
  core_->send_budget.note_shortage(own_shortage_);
}

/// For a peer that has long taken nothing. One that we have `heard` from may be merely throttled,
/// so it makes way only for a peer that reads, and not for another like itself.
bool AsyncConnection::holds_wanted_room(bool heard) const {
  const SendBudget& budget = core_->send_budget;
  return (send_account_.overdrawn() ||
          send_account_.bytes() > budget.harmless_bytes(core_->connections.size())) &&
         ((budget.last_shortage() != own_shortage_ &&
           send_watch_.is_recent(budget.last_shortage(), worker().now())) ||
          (!heard && send_account_.other_sockets_wait()));
}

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
  MessageAccess::weigh(*message);
  const SendAccount::Charge charge = charge_of(*message);
  if (Error error = send_account_.take(charge)) {
    wake();
    // A close that has missed this refusal will report no room.
    return state() == ConnectionState::closed ? refuse_as_closed() : refuse(std::move(error));
  }
  // A flush waits for all the room that is taken. So either it sees ours, or we see it here.
  if (refusing_) {
    send_account_.give_back(charge);
    wake();
    return refuse_as_closed();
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
  send_account_.give_back(charge);
  return refuse_as_closed();
}

bool AsyncConnection::may_enqueue(const Message& message) const {
  return phase_ != Phase::closed && (message.session() == 0 || message.session() == session());
}

void AsyncConnection::enqueue(MessagePtr message) {
  sender_.push(std::move(message));
  // A release callback may send while a link is being dropped.
  if (phase_ == Phase::ready && link_) {
    link_->flush_soon();
  } else if (phase_ == Phase::standby || loopback_) {
    wake();
  }
}

void AsyncConnection::on_messages_settled() {
  send_watch_.on_progress();
  if (send_account_.awaits_room()) {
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

}  // namespace msgr
