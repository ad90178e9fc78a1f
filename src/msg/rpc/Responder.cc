#include "msg/rpc/Responder.h"

#include <new>

#include "msg/rpc/Callee.h"

namespace msgr {

namespace wire = detail::wire;

/// A handler that keeps a call must move it, so this is where tracking begins.
IncomingCall& IncomingCall::operator=(IncomingCall&& other) noexcept {
  if (this == &other) {
    return *this;
  }
  if (callee_ != nullptr) {
    abandon();
  }
  request_ = std::move(other.request_);
  callee_ = std::exchange(other.callee_, nullptr);
  deadline_ = other.deadline_;
  repeated_ = other.repeated_;
  tracked_ = std::exchange(other.tracked_, false);
  try {
    track();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it only misses a cancellation.
  }
  return *this;
}

void IncomingCall::track() {
  if (callee_ != nullptr && !tracked_) {
    callee_->track(*request_);
    tracked_ = true;
  }
}

Duration IncomingCall::time_left() const {
  if (!request_) {
    return {};
  }
  return deadline_ == TimePoint::max() ? Duration::max()
                                       : std::max(deadline_ - connection()->now(), Duration());
}

bool IncomingCall::cancelled() const {
  return callee_ != nullptr && (callee_->is_orphan(*request_) || time_left() == Duration() ||
                                (tracked_ && callee_->was_cancelled(*request_)));
}

void IncomingCall::on_cancel(Task task) {
  if (callee_ != nullptr) {
    track();
    callee_->watch(*request_, deadline_, std::move(task));
  }
}

[[gnu::flatten]] void IncomingCall::answer(const MessageHeader& header, Bytes body,
                                           BufferList&& data) {
  if (callee_ != nullptr) {
    MessagePtr reply =
        wire::make_with_body(wire::kReply, wire::id_of(request_->tid), header, {}, body);
    if (!data.empty()) {
      reply->data = std::move(data);
    }
    send(std::move(reply));
  }
}

void IncomingCall::fail(const Error& error) {
  if (callee_ != nullptr) {
    send(wire::make_failure(wire::kFailure, wire::id_of(request_->tid), 0, {.error = error}));
  }
}

void IncomingCall::send(MessagePtr&& answer) {
  detail::Callee& callee = *std::exchange(callee_, nullptr);
  if (std::exchange(tracked_, false)) {
    callee.untrack(*request_);
  }
  answer->priority = request_->priority;
  callee.outbox().send_reply(std::move(answer), request_->session(), deadline_);
}

void IncomingCall::abandon() noexcept {
  try {
    fail({Errc::unanswered, "the peer's handler dropped the call without an answer"});
  } catch (const std::bad_alloc&) {
    // The caller's deadline ends the call.
    if (tracked_) {
      callee_->untrack(*request_);
    }
  }
}

}  // namespace msgr
