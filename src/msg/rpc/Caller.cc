#include "msg/rpc/Caller.h"

#include <fmt/core.h>

namespace msgr::detail {
namespace {

using Ran = Error::Ran;

/// Whether another connection would end in the same way.
bool is_hopeless(Errc code) {
  constexpr std::array kHopeless = {Errc::closed,         Errc::permission_denied, Errc::wrong_peer,
                                    Errc::stack_mismatch, Errc::missing_features,  Errc::no_device,
                                    Errc::not_supported,  Errc::invalid_argument};
  return std::ranges::find(kHopeless, code) != kHopeless.end();
}

/// Whether a request that could not be sent waits for the connection to report room, or its end.
bool is_passing(Errc code) { return code == Errc::queue_full || code == Errc::closed; }

uint64_t tag_of(const PendingCall& call) { return wire::make_tid(wire::kRequestTag, call.id); }

}  // namespace

class Caller::Step {
 public:
  explicit Step(Caller& caller) : caller_(caller), calls_(caller.calls_), lock_(caller.mutex_) {}
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step() {
    lock_.unlock();
    for (Failed& failed : failed_) {
      failed.data.clear();
      std::exchange(failed.handler, nullptr)->on_failure(std::move(failed.error));
    }
  }

  /// Unless `error` is sure that the handler ran, the call's own history says whether it may have.
  void fail(PendingCall& call, const Error& error) {
    const Ran ran = error.ran() == Ran::yes                  ? Ran::yes
                    : call.may_have_run || call.sent_in != 0 ? Ran::maybe
                                                             : Ran::no;
    Error reported(error.code(), error.message(), ran);
    caller_.tell_callee_of_end(call);
    Failed& failed = failed_.emplace_back();
    calls_.end_wait(call);
    failed = {std::move(call.handler), std::move(call.data), std::move(reported)};
    calls_.erase(call);
  }

 private:
  struct Failed {
    std::unique_ptr<ReplyHandler> handler;
    BufferList data;  // Freeing it may call the application.
    Error error;
  };

  Caller& caller_;
  CallTable& calls_;
  std::unique_lock<std::mutex> lock_;
  std::vector<Failed> failed_;
};

std::shared_ptr<Caller> Caller::of(const ConnectionRef& connection,
                                   const std::shared_ptr<RpcShared>& shared) {
  auto& callers = part_of<Callers>(*connection);
  const std::lock_guard lock(callers.mutex);
  std::shared_ptr<Caller> caller = callers.shared.lock();
  if (!caller) {
    callers.shared = caller = std::make_shared<Caller>(connection, shared);
  }
  return caller;
}

// The application's calls.

[[gnu::flatten]] CallId Caller::start(const MessageHeader& header, Bytes body, BufferList&& data,
                                      const CallOptions& options, const ChannelOptions& defaults,
                                      std::unique_ptr<ReplyHandler>&& handler) {
  std::unique_lock lock(mutex_);
  const CallId id = next_id();
  const TimePoint now = connection_->now();
  PendingCall& call = calls_.add(id, time_after(now, options.timeout.value_or(defaults.timeout)));
  call.header = header;
  call.header.priority = options.priority;
  call.handler = std::move(handler);
  call.data = std::move(data);
  call.idempotent = options.idempotent;
  call.attempts_left = defaults.attempts;
  call.fail_if_refused = defaults.fail_if_refused;
  Error refusal;
  try {
    call.body.assign(body.begin(), body.end());
    if (call.fail_if_refused) {
      watch_for_refusal();
    }
    if ((may_go_first(call, now) && send(call, now, refusal)) || make_wait(call, refusal)) {
      if (!alarm_.rings_by(call.deadline)) {
        set_alarm(call.deadline);
      }
      return id;
    }
  } catch (const std::bad_alloc&) {
    refusal = {Errc::no_resources, "out of memory"};
  }
  refuse(lock, call, refusal);
  return id;
}

/// For a new call. It may be inside the application's own lock, so it reports from elsewhere.
[[gnu::noinline]] void Caller::refuse(std::unique_lock<std::mutex>& lock, PendingCall& call,
                                      const Error& reason) {
  const Ran ran = call.sent_in != 0 ? Ran::maybe : Ran::no;
  calls_.end_wait(call);
  std::unique_ptr<ReplyHandler> handler = std::move(call.handler);
  const BufferList data = std::move(call.data);
  calls_.erase(call);
  const ConnectionRef connection = connection_;
  lock.unlock();
  run_on(*connection, [handler = std::move(handler), reason, ran] {
    handler->on_failure({reason.code(), reason.message(), ran});
  });
}

void Caller::cancel(CallId id) {
  const std::lock_guard lock(mutex_);
  if (PendingCall* call = calls_.find(id); call != nullptr && call->ending == Errc::ok) {
    give_up(*call, Errc::cancelled);
  }
}

ConnectionRef Caller::connection() {
  const std::lock_guard lock(mutex_);
  return connection_;
}

ConnectionRef Caller::live_connection() {
  const std::lock_guard lock(mutex_);
  const ConnectionRef closed = enlisted_ ? nullptr : enlist();
  if (closed || connection_->state() != ConnectionState::closed) {
    return closed ? closed : connection_;
  }
  successor_ = (successor_ ? successor_ : connection_)->dial_again();
  return successor_;
}

CallId Caller::next_id() {
  if (next_id_ % RpcShared::kIdsInBlock == 0) {
    next_id_ = shared_->take_id_block();
  }
  return next_id_++;
}

/// Returns null, or else the connection that could not be used.
ConnectionRef Caller::enlist() {
  ConnectionRef next =
      (successor_ ? std::exchange(successor_, nullptr) : connection_)->dial_again();
  auto& callers = part_of<Callers>(*next);
  // A task that is accepted runs before the connection reports its end.
  if (!next->post([self = shared_from_this(), &callers] {
        callers.enlisted.push_back(self);
        self->resume();
      })) {
    return next;
  }
  connection_ = std::move(next);
  enlisted_ = resume_posted_ = true;
  const std::lock_guard lock(callers.mutex);
  if (callers.shared.expired()) {
    callers.shared = weak_from_this();
  }
  return nullptr;
}

// Sending.

/// Sets `error` only if it fails.
bool Caller::send(PendingCall& call, TimePoint now, Error& error) {
  const bool endless = call.deadline == TimePoint::max();
  const wire::RequestHead head{
      .sent_at = call.resets_clock ? 0 : static_cast<uint64_t>(now.time_since_epoch().count()),
      .time_left =
          static_cast<uint64_t>((endless ? Duration::max() : call.deadline - now).count()) &
          INT64_MAX,
      .repeated = call.may_have_run};
  MessagePtr request =
      wire::make_with_body(wire::kRequest, call.id, call.header, std::as_bytes(std::span(&head, 1)),
                           Bytes(call.body.data(), call.body.size()));
  for (const Buffer& piece : call.data.buffers()) {
    request->data.append(piece);
  }
  SendResult sent = connection_->send_message(
      std::move(request), {.session = session_, .expires_at = call.deadline, .tag = tag_of(call)});
  if (!sent) {
    error = std::move(sent.error);
    return false;
  }
  calls_.set_sent_in(call, session_);
  return true;
}

bool Caller::overtakes(const PendingCall& call) {
  const PendingCall* first = calls_.first_waiting();
  return first == nullptr || call.header.priority > first->header.priority;
}

bool Caller::may_go_first(const PendingCall& call, TimePoint now) {
  return session_ != 0 && overtakes(call) && call.deadline > now &&
         calls_.requests_out() < wire::kMostRequestsOut;
}

/// For a new call that was not sent; `error` says why, if that was tried. Returns false, and the
/// reason in `error`, if it cannot wait either.
[[gnu::noinline]] bool Caller::make_wait(PendingCall& call, Error& error) {
  if (error && !is_passing(error.code())) {
    return false;
  }
  if (const ConnectionRef closed = enlisted_ ? nullptr : enlist()) {
    error = reason_to_refuse_tasks(*closed);
    return false;
  }
  const uint64_t limit = shared_->options.max_waiting_request_bytes;
  if (!overtakes(call) && calls_.waiting_bytes() + CallTable::bytes_of(call) > limit) {
    error = {Errc::queue_full,
             fmt::format("earlier calls fill the channel's max_waiting_request_bytes ({}); {}",
                         limit, reason_to_wait())};
    return false;
  }
  call.came_late = error.code() == Errc::closed || connection_->state() == ConnectionState::closed;
  if (calls_.first_waiting() == nullptr) {
    resume_soon();
  }
  calls_.wait(call);
  return true;
}

[[gnu::noinline]] void Caller::resume_soon() {
  if (!std::exchange(resume_posted_, true)) {
    connection_->post([self = shared_from_this()] { self->resume(); });
  }
}

void Caller::resume() {
  Step step(*this);
  resume_posted_ = false;
  give_up_if_refused();
  send_waiting(step);
}

/// A restart may go unreported, so each handshake is asked anew whether the peer answers calls.
void Caller::on_ready() {
  Step step(*this);
  session_ = 0;
  send_waiting(step);
}

bool Caller::has_work() {
  const std::lock_guard lock(mutex_);
  const bool may_be_sent =
      connection_->is_connected() ? !connection_->info().peer_leaving : !connection_->last_error();
  return calls_.requests_out() != 0 || (!calls_.empty() && may_be_sent);
}

/// No request goes out before the handshake has shown that the peer would understand it.
bool Caller::open_session(Step& step) {
  if (restarts_pending_ != 0) {
    return false;
  }
  if (connection_->state() != ConnectionState::ready) {
    connection_->send_keepalive();  // With nothing to send, it might not dial.
    set_alarm(connection_->now() + Alarm::dial_poll(*connection_));
    return false;
  }
  const ConnectionInfo peer = connection_->info();
  if (peer.peer_leaving) {
    return false;  // They wait for its next life.
  }
  if (!peer.calls) {
    while (PendingCall* call = calls_.first_waiting()) {
      step.fail(*call, peer_lacks_calls());
    }
    return false;
  }
  session_ = connection_->session();
  return true;
}

void Caller::send_waiting(Step& step) {
  constexpr int kMostInOneTurn = 1024;
  if (calls_.first_waiting() != nullptr && session_ == 0 && !open_session(step)) {
    return;
  }
  const TimePoint now = connection_->now();
  for (int left = kMostInOneTurn; PendingCall* call = calls_.first_waiting(); --left) {
    if (left == 0) {
      return resume_soon();
    }
    if (call->deadline <= now) {
      call->ending = Errc::timed_out;
      step.fail(*call, reason_to_give_up(*call));
      continue;
    }
    if (!pacer_.may_send(now, calls_.requests_out())) {
      return set_alarm(pacer_.next_probe());
    }
    if (calls_.requests_out() >= wire::kMostRequestsOut) {
      return;
    }
    Error error;
    if (!send(*call, now, error) && is_passing(error.code())) {
      return;
    }
    calls_.end_wait(*call);
    if (error) {
      step.fail(*call, error);
    }
  }
  pacer_.end();
}

// Answers.

[[gnu::flatten]] bool Caller::on_reply(Message& reply) {
  std::unique_lock lock(mutex_);
  PendingCall* call = calls_.find(wire::id_of(reply.tid));
  if (call == nullptr) {
    return false;
  }
  calls_.end_wait(*call);  // In case the peer answers what it was never asked.
  const std::unique_ptr<ReplyHandler> handler = std::move(call->handler);
  {
    const BufferList freed_without_the_lock = std::move(call->data);
    calls_.erase(*call);
    on_answered();
    lock.unlock();
  }
  handler->on_reply(wire::header_of_body(reply), wire::front_of(reply), std::move(reply.data));
  return true;
}

void Caller::on_answered() {
  pacer_.on_answer();
  if (calls_.first_waiting() != nullptr) {
    resume_soon();
  }
}

bool Caller::on_failure(CallId id, const wire::Failure& failure) {
  using wire::Verdict;
  Step step(*this);
  PendingCall* call = calls_.find(id);
  if (call == nullptr) {
    return false;
  }
  const SessionId session = call->sent_in;
  calls_.set_sent_in(*call, 0);
  call->turned_away_in = failure.verdict == Verdict::busy ? session : 0;
  if (failure.verdict == Verdict::ran || failure.verdict == Verdict::rejected) {
    call->may_have_run = call->may_have_run || failure.verdict == Verdict::ran;
    step.fail(*call, failure.error);
    on_answered();
  } else if (call->ending == Errc::ok) {
    // If it has not expired by our clock, the peer's estimate of that clock is wrong.
    call->resets_clock = failure.verdict == Verdict::expired;
    calls_.wait(*call);
    pacer_.on_turned_away(connection_->now(), calls_.requests_out(), failure.error.message());
    set_alarm(pacer_.next_probe());
  }
  return true;
}

/// The request has expired or was withdrawn, or its session has ended. Each has its own sequel.
bool Caller::on_unsent(CallId id) {
  const std::lock_guard lock(mutex_);
  PendingCall* call = calls_.find(id);
  if (call != nullptr) {
    calls_.set_sent_in(*call, 0);
    if (call->ending == Errc::ok) {
      calls_.wait(*call);
    }
  }
  return call != nullptr;
}

// Deadlines and cancellation.

[[gnu::noinline]] void Caller::set_alarm(TimePoint due) {
  alarm_.set(*connection_, due,
             [self = shared_from_this()](TimePoint time) { self->on_alarm(time); });
}

void Caller::on_alarm(TimePoint time) {
  Step step(*this);
  alarm_.on_ring(time);
  if (calls_.empty()) {
    return calls_.trim();
  }
  const TimePoint now = connection_->now();
  PendingCall* first = calls_.first_deadline();
  for (; first != nullptr && first->deadline <= now; first = calls_.first_deadline()) {
    give_up(*first, Errc::timed_out);
  }
  set_alarm(first != nullptr ? first->deadline : TimePoint::max());
  give_up_if_refused();
  if (connection_->state() == ConnectionState::standby) {
    connection_->send_keepalive();
  }
  send_waiting(step);
}

/// The call completes only after the withdrawal, which tells whether its request has left. If the
/// connection refuses the task, its end completes the call.
void Caller::give_up(PendingCall& call, Errc why) {
  call.ending = why;
  calls_.end_wait(call);
  CallTable::drop_deadline(call);
  if (call.sent_in != 0) {
    connection_->withdraw(tag_of(call));
  }
  connection_->post([self = shared_from_this(), id = call.id] { self->finish_giving_up(id); });
}

void Caller::finish_giving_up(CallId id) {
  Step step(*this);
  PendingCall* call = calls_.find(id);
  if (call == nullptr) {
    return;
  }
  step.fail(*call, reason_to_give_up(*call));
  if (calls_.first_waiting() != nullptr) {
    resume_soon();
  }
}

/// Its handler may be at work, or later requests may be waiting for it.
void Caller::tell_callee_of_end(const PendingCall& call) {
  const SessionId session = call.sent_in != 0 ? call.sent_in : call.turned_away_in;
  if (session == connection_->session() && connection_->state() != ConnectionState::closed) {
    outbox_of(*connection_, shared_)
        .send_notice(wire::make_cancel(call.id, call.header.priority), session);
  }
}

[[gnu::noinline]] void Caller::watch_for_refusal() {
  some_fail_if_refused_ = true;
  if (connection_->state() == ConnectionState::standby) {
    faults_in_standby_ = connection_->stats().counters.faults;
  } else if (!connection_->is_connected()) {
    resume_soon();
  }
}

void Caller::give_up_if_refused() {
  if (!some_fail_if_refused_ || connection_->is_connected()) {
    return;
  }
  const Errc code = connection_->last_error().code();
  if ((code != Errc::refused && code != Errc::unreachable && code != Errc::unknown_host) ||
      connection_->stats().counters.faults == faults_in_standby_) {
    return;
  }
  some_fail_if_refused_ = false;
  for (PendingCall* call : calls_.all()) {
    if (call->fail_if_refused && call->ending == Errc::ok) {
      give_up(*call, code);
    }
  }
}

Error Caller::reason_to_give_up(const PendingCall& call) const {
  if (call.ending == Errc::cancelled) {
    return {Errc::cancelled, "the call was cancelled"};
  }
  if (call.ending != Errc::timed_out) {
    return {call.ending, connection_->last_error().message()};
  }
  return {Errc::timed_out,
          fmt::format("the call of type {:#x} timed out {}", call.header.type,
                      call.sent_in != 0 ? "with no reply" : "unsent; " + reason_to_wait())};
}

std::string Caller::reason_to_wait() const {
  if (connection_->state() != ConnectionState::ready) {
    const Error fault = connection_->last_error();
    return "there is no connection: " + (fault ? fault.message() : "the peer has not answered");
  }
  if (connection_->info().peer_leaving) {
    return "the peer is leaving";
  }
  if (calls_.requests_out() >= wire::kMostRequestsOut) {
    return fmt::format("{} earlier calls are unanswered", calls_.requests_out());
  }
  return pacer_.reason() != nullptr ? *pacer_.reason() : "the send queue has not drained in time";
}

// Losing the peer.

/// The attempt has ended with `reason`. The call waits for the next, or fails.
void Caller::try_again(Step& step, PendingCall& call, const Error& reason, bool hopeless) {
  if (call.ending != Errc::ok) {
    return step.fail(call, reason_to_give_up(call));
  }
  if (std::exchange(call.came_late, false) && call.sent_in == 0) {
    return;
  }
  if (hopeless || call.attempts_left <= 1 || (call.sent_in != 0 && !call.idempotent)) {
    return step.fail(call, reason);
  }
  --call.attempts_left;
  call.may_have_run = call.may_have_run || call.sent_in != 0;
  calls_.set_sent_in(call, 0);
  calls_.wait(call);
}

void Caller::on_peer_restart() {
  const std::lock_guard lock(mutex_);
  session_ = 0;
  pacer_.end();
  ++restarts_pending_;
  // Later, when the requests that other threads have just sent are known to be unsent.
  connection_->post([this, self = shared_from_this()] {
    Step step(*this);
    --restarts_pending_;
    for (PendingCall* call : calls_.all()) {
      if (call->sent_in != 0 && call->sent_in != connection_->session() &&
          call->ending == Errc::ok) {
        try_again(step, *call, {Errc::peer_restarted, "the peer restarted before it replied"},
                  false);
      }
    }
    send_waiting(step);
  });
}

void Caller::on_close(const Error& reason) {
  Step step(*this);
  // A dial that ran out of time has been repeated for as long as its ConnectOptions allow.
  const bool dial_timed_out = reason.code() == Errc::timed_out && connection_->info().stack.empty();
  for (PendingCall* call : calls_.all()) {
    try_again(step, *call, reason, dial_timed_out || is_hopeless(reason.code()));
  }
  enlisted_ = false;
  session_ = 0;
  restarts_pending_ = 0;
  faults_in_standby_ = 0;
  pacer_.end();
  alarm_.forget();
  if (calls_.empty()) {
    return calls_.trim();
  }
  if (enlist() == nullptr) {
    pacer_.on_connection_ended(connection_->now(), reason.message());
    return set_alarm(calls_.first_deadline()->deadline);
  }
  for (PendingCall* call : calls_.all()) {
    step.fail(*call, reason);
  }
}

}  // namespace msgr::detail
