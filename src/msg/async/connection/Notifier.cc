#include "msg/async/connection/Notifier.h"

#include <fmt/core.h>

#include <algorithm>

namespace msgr {

/// A peer that flaps while the dispatch thread is blocked must not grow the queue for ever.
bool Notifier::is_flooded() const {
  constexpr unsigned kMaxQueuedEvents = 1024;
  return queued_events_ >= kMaxQueuedEvents;
}

void Notifier::queue(Inbox& behind, Call call) {
  ++queued_events_;
  Task event = [this, alive = status_.handle(), call = std::move(call)] {
    --queued_events_;
    call_each(call);
  };
  core_.dispatch_queue->push_event(behind, event);
}

void Notifier::call_each(const Call& call) {
  const ConnectionRef connection = status_.handle();
  for (Dispatcher* dispatcher : core_.dispatchers) {
    if (!status_.marked_down) {
      call(*dispatcher, connection);
    }
  }
}

void Notifier::report_ready(bool dialled) {
  call_each([dialled](Dispatcher& to, const ConnectionRef& from) {
    dialled ? to.ms_handle_fast_connect(from) : to.ms_handle_fast_accept(from);
  });
  if (!is_flooded()) {
    queue(inbox_, [dialled](Dispatcher& to, const ConnectionRef& from) {
      dialled ? to.ms_handle_connect(from) : to.ms_handle_accept(from);
    });
  }
}

void Notifier::report_refusal(const Error& reason) {
  if (!is_flooded()) {
    queue(inbox_, [reason](Dispatcher& to, const ConnectionRef& from) {
      to.ms_handle_refused(from, reason);
    });
  }
}

/// Even in a flood, the application must hear where one session's messages end.
void Notifier::report_peer_restart() {
  const uint64_t received = status_.stats().counters.messages_received;
  if (std::exchange(received_by_last_restart_, received) != received || !is_flooded()) {
    queue(inbox_,
          [](Dispatcher& to, const ConnectionRef& from) { to.ms_handle_remote_reset(from); });
  }
}

/// It does not wait behind the connection's messages, since a handler that found the send queue
/// full may have paused their delivery until it hears this.
void Notifier::report_send_room() {
  call_each([](Dispatcher& to, const ConnectionRef& from) { to.ms_handle_fast_send_room(from); });
  Inbox nothing;
  queue(nothing, [](Dispatcher& to, const ConnectionRef& from) { to.ms_handle_send_room(from); });
}

void Notifier::tell_all(const auto& call) {
  const ConnectionRef connection = status_.handle();
  for (Dispatcher* dispatcher : core_.dispatchers) {
    call(*dispatcher, connection);
  }
}

void Notifier::tell_unsent(uint64_t tag) {
  tell_all(
      [tag](Dispatcher& to, const ConnectionRef& from) { to.ms_handle_fast_unsent(from, tag); });
}

void Notifier::tell_peer_restarted() {
  tell_all([](Dispatcher& to, const ConnectionRef& from) { to.ms_handle_fast_remote_reset(from); });
}

void Notifier::tell_closed(const Error& reason) {
  tell_all([&reason](Dispatcher& to, const ConnectionRef& from) {
    to.ms_handle_fast_close(from, reason);
  });
}

void Notifier::report_peer_leaving() {
  call_each(
      [](Dispatcher& to, const ConnectionRef& from) { to.ms_handle_fast_peer_leaving(from); });
}

bool Notifier::dispatchers_have_work(bool receiving) {
  bool found = false;
  call_each([&](Dispatcher& to, const ConnectionRef& on) {
    found = found || to.ms_has_work_on(on, receiving);
  });
  return found;
}

void Notifier::dispatch_reset(const Error& reason) {
  call_each(
      [&reason](Dispatcher& to, const ConnectionRef& from) { to.ms_handle_reset(from, reason); });
}

void Notifier::dispatch(MessagePtr message) {
  const Worker& clock = *core_.slots.front().worker;
  const TimePoint now = clock.now();
  MessageAccess::set_dispatched_at(*message, now);
  const bool timed = core_.queued_sampler.due(now, turn_to_be_timed_);
  if (timed) {
    status_.record(&Latencies::receive, now - message->received_at());
  }
  const bool claimed = std::ranges::any_of(core_.dispatchers, [&](Dispatcher* dispatcher) {
    return dispatcher->ms_dispatch(message) || !message;
  });
  if (timed) {
    const TimePoint ended = clock.now();
    status_.record(&Latencies::handler, ended - now);
    core_.queued_sampler.timed(now, ended, turn_to_be_timed_);
  }
  if (!claimed) {
    status_.log(
        LogLevel::warning,
        fmt::format("dropped a message of type {:#x} that no dispatcher claimed", message->type));
  }
}

}  // namespace msgr
