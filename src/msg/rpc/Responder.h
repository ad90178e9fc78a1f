#pragma once

#include "msg/rpc/Call.h"

namespace msgr {

namespace detail {

class Callee;

/// A request on its way into a Responder.
struct ArrivedCall {
  Callee& callee;
  MessagePtr& request;
  TimePoint deadline;
  bool repeated;
  bool tracked;
};

}  // namespace detail

/// A call that a handler has yet to answer. It may be moved to any thread, kept for any time, and
/// outlive the Messenger. Only one thread may use it at a time, and only its first answer counts.
/// If it is destroyed unanswered, the caller gets `Errc::unanswered`.
class MSGR_API IncomingCall {
 public:
  IncomingCall() = default;
  IncomingCall(detail::ArrivedCall&& call)
      : request_(std::move(call.request)),
        callee_(&call.callee),
        deadline_(call.deadline),
        repeated_(call.repeated),
        tracked_(call.tracked) {}
  IncomingCall(IncomingCall&& other) noexcept { *this = std::move(other); }
  IncomingCall& operator=(IncomingCall&& other) noexcept;
  ~IncomingCall() {
    if (callee_ != nullptr) {
      abandon();
    }
  }

  /// True until it has been answered or moved from.
  explicit operator bool() const { return callee_ != nullptr; }

  /// The request's data section, which you may move out.
  BufferList& request_data() { return request_->data; }
  const ConnectionRef& connection() const { return request_->connection(); }
  uint16_t priority() const { return request_->priority; }
  /// The call is idempotent, and an earlier attempt may have run, here or in our previous life.
  bool repeated() const { return repeated_; }
  /// See Message::release_throttle(). Otherwise the request counts until this and its data are
  /// gone.
  void release_throttle() { request_->release_throttle(); }

  /// How long the caller will still wait: zero if no longer, and Duration::max() if for ever. Pass
  /// it on as the timeout of the calls that you make on its behalf.
  Duration time_left() const;
  /// Whether the caller has cancelled the call, run out of time or restarted, or the connection has
  /// closed. A lossless connection outlives a caller that has vanished; then only the time counts.
  bool cancelled() const;
  /// Runs `task` once on the connection's worker when cancelled() becomes true, unless the call is
  /// answered first. It may run while another thread answers. It replaces an earlier task.
  void on_cancel(Task task);

  /// The caller gets the code of `error`, and up to 4 KiB of its message, made printable().
  void fail(const Error& error);

 protected:
  void answer(const MessageHeader& header, Bytes body, BufferList&& data);

 private:
  void track();
  void send(MessagePtr&& answer);
  void abandon() noexcept;

  MessagePtr request_;
  detail::Callee* callee_ = nullptr;  // The request's connection keeps it alive.
  TimePoint deadline_;
  bool repeated_ = false;
  bool tracked_ = false;  // A cancellation can find it.
};

template <ReplyBody Body>
class Responder : public IncomingCall {
 public:
  using IncomingCall::IncomingCall;

  /// Replies, with the request's priority and only within its session. `data` is not copied. If the
  /// send queue is full, the reply waits for room.
  void operator()(const Body& body, BufferList data = {}) {
    answer(detail::reply_header_of<Body>(), Encoder().put(body).bytes(), std::move(data));
  }
};

}  // namespace msgr
