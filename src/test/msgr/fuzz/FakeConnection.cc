#include "test/msgr/fuzz/FakeConnection.h"

#include "msg/internal/MessageAccess.h"
#include "msg/os/Assert.h"

namespace msgr::fuzz {

void FakeConnection::run_tasks() {
  constexpr int kMostTasks = 100'000;
  for (int count = 0; !tasks_.empty(); ++count) {
    MSGR_ASSERT(count < kMostTasks);
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    task();
  }
}

void FakeConnection::advance(Duration span) {
  now_ += span;
  while (!timed_tasks_.empty() && timed_tasks_.begin()->first <= now_) {
    post(std::move(timed_tasks_.extract(timed_tasks_.begin()).mapped()));
  }
}

void FakeConnection::receive(MessagePtr message) {
  if (state_ == ConnectionState::closed) {
    return;
  }
  MessageAccess::set_connection(*message, shared_from_this());
  MessageAccess::set_received_at(*message, now_);
  MessageAccess::set_dispatched_at(*message, now_);
  notes(*message).session = session_;
  if (dispatcher_.ms_can_fast_dispatch(*message)) {
    dispatcher_.ms_fast_dispatch(std::move(message));
  } else {
    const bool handled = dispatcher_.ms_dispatch(message);
    MSGR_ASSERT(handled);
  }
}

MessagePtr FakeConnection::take_sent() {
  if (queue_.empty()) {
    return nullptr;
  }
  MessagePtr message = std::move(queue_.front().message);
  report(std::move(queue_.front().on_outcome), Outcome::sent);
  queue_.pop_front();
  report_room();
  return message;
}

void FakeConnection::report(Callback<void(Outcome)> on_outcome, Outcome outcome) {
  if (on_outcome) {
    tasks_.emplace_back([on_outcome = std::move(on_outcome), outcome] { on_outcome(outcome); });
  }
}

void FakeConnection::report_room() {
  if (std::exchange(owes_room_, false)) {
    post([this] { dispatcher_.ms_handle_send_room(shared_from_this()); });
  }
}

void FakeConnection::discard(std::optional<uint64_t> tag) {
  std::vector<uint64_t> unsent;
  for (Queued& queued : std::exchange(queue_, {})) {
    if (tag && queued.tag != tag) {
      queue_.push_back(std::move(queued));
    } else if (queued.tag != 0) {
      unsent.push_back(queued.tag);
      report(std::move(queued.on_outcome), Outcome::not_sent);
    }
  }
  for (const uint64_t each : unsent) {
    dispatcher_.ms_handle_fast_unsent(shared_from_this(), each);
  }
  report_room();
}

void FakeConnection::restart_peer() {
  if (state_ != ConnectionState::closed) {
    ++session_;
    discard(std::nullopt);
    dispatcher_.ms_handle_fast_remote_reset(shared_from_this());
    dispatcher_.ms_handle_fast_connect(shared_from_this());
  }
}

void FakeConnection::close() {
  if (std::exchange(state_, ConnectionState::closed) != ConnectionState::closed) {
    discard(std::nullopt);
    // What these add comes after the last event.
    for (const Task& task : std::exchange(tasks_, {})) {
      task();
    }
    timed_tasks_.clear();
    dispatcher_.ms_handle_fast_close(shared_from_this(), last_error());
  }
}

SendResult FakeConnection::send_message(MessagePtr message, SendOptions options) {
  constexpr size_t kQueueLength = 6;
  constexpr size_t kLargestMessage = 8000;
  if (state_ == ConnectionState::closed) {
    return {{Errc::closed, "closed"}, std::move(message)};
  }
  if (message->size() > kLargestMessage) {
    return {{Errc::too_large, "too large"}, std::move(message)};
  }
  if (queue_.size() >= kQueueLength) {
    owes_room_ = true;
    return {{Errc::queue_full, "full"}, std::move(message)};
  }
  if (options.session == 0 || options.session == session_) {
    queue_.push_back({std::move(message), options.tag, std::move(options.on_outcome)});
  } else if (options.tag != 0) {
    report(std::move(options.on_outcome), Outcome::not_sent);
    post([this, tag = options.tag] { dispatcher_.ms_handle_fast_unsent(shared_from_this(), tag); });
  }
  return {};
}

void FakeConnection::withdraw(uint64_t tag) {
  post([this, tag] { discard(tag); });
}

void FakeConnection::close_after_flush(Completion done) {
  MSGR_ASSERT(state_ == ConnectionState::closed);
  tasks_.emplace_back([this, done = std::move(done)] { done(last_error()); });
}

bool FakeConnection::post(Task task) {
  if (state_ != ConnectionState::closed) {
    tasks_.push_back(std::move(task));
  }
  return state_ != ConnectionState::closed;
}

bool FakeConnection::post_after(Duration delay, Task task) {
  if (state_ != ConnectionState::closed) {
    timed_tasks_.emplace(now_ + delay, std::move(task));
  }
  return state_ != ConnectionState::closed;
}

ConnectionInfo FakeConnection::info() const {
  ConnectionInfo info;
  info.stack = "fake";
  info.calls = true;
  return info;
}

Error FakeConnection::last_error() const {
  return state_ == ConnectionState::closed ? Error(Errc::connection_lost, "it broke") : Error();
}

}  // namespace msgr::fuzz
