#include "msg/rpc/Callee.h"

#include <fmt/core.h>

namespace msgr::detail {

void Callee::serve(MessagePtr request, const Method<ArrivedCall>* method, bool queued) {
  using wire::Verdict;
  if (queued && is_orphan(*request)) {
    return;
  }
  const MessageHeader header = wire::header_of_body(*request);
  if (method == nullptr) {
    return turn_away(*request, Verdict::rejected,
                     {Errc::no_such_method,
                      fmt::format("the peer has no handler for calls of type {:#x}", header.type)});
  }
  const Bytes front = wire::front_of(*request);
  wire::RequestHead head;
  if (front.size() < sizeof head) {
    return turn_away(*request, Verdict::rejected,
                     {Errc::protocol_error, "a request's head is cut short"});
  }
  std::memcpy(&head, front.data(), sizeof head);
  const TimePoint deadline =
      clock_.deadline_of(head, request->received_at(), request->dispatched_at());
  if (deadline <= request->dispatched_at()) {
    return turn_away(*request, Verdict::expired,
                     {Errc::timed_out, "the request expired before the peer could run it"});
  }
  if ((queued || is_busy(*request) || turning_away_.load(std::memory_order_relaxed)) &&
      !admit(*request, queued)) {
    return;
  }
  // The request moves on only if its body decodes.
  if (const Error error = (*method)(header, front.subspan(sizeof head),
                                    {*this, request, deadline, head.repeated != 0, queued});
      error && request) {
    if (queued) {
      untrack(*request);
    }
    turn_away(*request, Verdict::rejected, error);
  }
}

bool Callee::is_busy(const Message& request) const {
  return outbox_.is_backed_up(request.priority) ||
         tracked_count_.load(std::memory_order_relaxed) >= max_tracked_;
}

/// Returns whether the request is to run now. If it was queued, it is then tracked.
bool Callee::admit(const Message& request, bool queued) {
  const Key key = key_of(request);
  const TurnedAway::Line line(request.priority, queued);
  std::unique_lock lock(mutex_);
  if (cancelled_early_.erase(key) != 0) {
    return false;
  }
  if (is_busy(request) || turned_away_.has_earlier(key, line)) {
    turned_away_.add(key, line);
    turning_away_ = true;
    lock.unlock();
    turn_away(request, wire::Verdict::busy,
              {Errc::over_limit, outbox_.is_backed_up(request.priority)
                                     ? "the peer's earlier replies wait for send room"
                                     : "the peer is at its max_calls_per_connection"});
    return false;
  }
  end_turning_away(key);
  if (queued) {
    tracked_.try_emplace(key);
    ++tracked_count_;
  }
  return true;
}

void Callee::end_turning_away(const Key& key) {
  turned_away_.remove(key);
  turning_away_.store(!turned_away_.empty(), std::memory_order_relaxed);
}

void Callee::turn_away(const Message& request, wire::Verdict verdict, Error error) {
  uint16_t priority = request.priority;
  if (verdict == wire::Verdict::busy) {
    // It overtakes the replies, so that the caller stops sending soon.
    priority = std::max(priority, kPriorityHighest);
  } else if (turning_away_) {
    const std::lock_guard lock(mutex_);
    end_turning_away(key_of(request));
  }
  outbox_.send_notice(wire::make_failure(wire::kFailure, wire::id_of(request.tid), priority,
                                         {verdict, std::move(error)}),
                      request.session());
}

bool Callee::is_orphan(const Message& request) const {
  return connection_.state() == ConnectionState::closed ||
         connection_.session() != request.session();
}

void Callee::track(const Message& request) {
  const std::lock_guard lock(mutex_);
  tracked_.try_emplace(key_of(request));
  ++tracked_count_;
}

[[gnu::noinline]] void Callee::untrack(const Message& request) {
  Task unused;  // Outlives the lock, like every task of the application's.
  const std::lock_guard lock(mutex_);
  --tracked_count_;
  if (const auto found = tracked_.find(key_of(request)); found != tracked_.end()) {
    unused = take_watcher(found->first, found->second);
    tracked_.erase(found);
  }
}

bool Callee::was_cancelled(const Message& request) {
  const std::lock_guard lock(mutex_);
  const auto found = tracked_.find(key_of(request));
  return found != tracked_.end() && found->second.cancelled;
}

void Callee::watch(const Message& request, TimePoint deadline, Task on_cancel) {
  Task replaced;
  std::unique_lock lock(mutex_);
  const Key key = key_of(request);
  Tracked& call = tracked_[key];
  replaced = take_watcher(key, call);
  if (!on_cancel) {
    return;
  }
  // Under the lock: if it is no orphan yet, on_session_end() is still to come.
  if (call.cancelled || is_orphan(request)) {
    // A copy, since the task may run at once, and free the request.
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization)
    const ConnectionRef connection = request.connection();
    lock.unlock();
    return run_on(*connection, std::move(on_cancel));
  }
  call.deadline = deadline;
  call.on_cancel = std::move(on_cancel);
  watched_.emplace(deadline, key);
  set_alarm();
}

Task Callee::take_watcher(const Key& key, Tracked& call) {
  if (call.on_cancel) {
    watched_.erase({call.deadline, key});
  }
  return std::move(call.on_cancel);
}

void Callee::set_alarm() {
  const TimePoint due = watched_.empty() ? TimePoint::max() : watched_.begin()->first;
  if (due != TimePoint::max() || !cancelled_early_.empty()) {
    // The connection, which holds the task, outlives it.
    alarm_.set(connection_, due, [this](TimePoint time) { on_alarm(time); });
  }
}

void Callee::on_alarm(TimePoint time) {
  std::unique_lock lock(mutex_);
  alarm_.on_ring(time);
  cancel_due(lock, connection_.now());
  forget_cancelled_before(time - Alarm::kLongestSleep);
  set_alarm();
}

/// Most such cancellations have crossed their replies, and no request will come for them. The
/// newest stay, as their requests may be between the dispatch queue and the handler.
void Callee::forget_cancelled_before(TimePoint time) {
  if (!cancelled_early_.empty() && time >= next_sweep_) {
    next_sweep_ = time + Alarm::kLongestSleep;
    if (connection_.stats().dispatch_queue_bytes == 0) {
      std::erase_if(cancelled_early_, [time](const auto& entry) { return entry.second < time; });
    }
  }
}

void Callee::on_cancel(const Message& cancel) {
  constexpr size_t kMaxCancelledEarly = 4096;
  const Key key = key_of(cancel);
  std::unique_lock lock(mutex_);
  const auto found = tracked_.find(key);
  if (found == tracked_.end()) {
    end_turning_away(key);
    cancelled_early_.emplace(key, connection_.now());
    if (cancelled_early_.size() > kMaxCancelledEarly) {
      cancelled_early_.erase(cancelled_early_.begin());
    }
    set_alarm();
    connection_.withdraw(wire::make_tid(wire::kReplyTag, key.second));
    return;
  }
  found->second.cancelled = true;
  const Task task = take_watcher(key, found->second);
  lock.unlock();
  if (task) {
    task();
  }
}

void Callee::on_session_end() {
  clock_.reset();
  std::unique_lock lock(mutex_);
  cancelled_early_.clear();
  turned_away_ = {};
  // No request of a new session has come yet.
  cancel_due(lock, TimePoint::max());
}

/// One at a time, since a task may answer another call, whose task must then not run.
void Callee::cancel_due(std::unique_lock<std::mutex>& lock, TimePoint time) {
  while (!watched_.empty() && watched_.begin()->first <= time) {
    const Key key = watched_.begin()->second;
    Tracked& call = tracked_.at(key);
    call.cancelled = true;
    Task task = take_watcher(key, call);
    lock.unlock();
    std::exchange(task, {})();
    lock.lock();
  }
}

}  // namespace msgr::detail
