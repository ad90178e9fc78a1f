#include "msg/async/connection/Status.h"

#include <fmt/core.h>

#include "msg/os/Assert.h"

namespace msgr {

void Status::log(LogLevel level, std::string_view text) const {
  if (log_.enabled(level)) {
    const ConnectionInfo peer = info();
    const EntityName& name = peer.peer_name;
    log_.write(level,
               fmt::format("{} at {}: {}", name.type == EntityType::any ? "peer" : name.to_string(),
                           peer.peer_host.empty() ? to_string(peer.peer_addresses) : peer.peer_host,
                           text));
  }
}

void Status::describe_message(const char* verb, const Message& message) const {
  debug("{} type {:#x}, tid {:#x}, priority {}, {} + {} + {} bytes", verb, message.type,
        message.tid, message.priority, message.front.size(), message.middle.size(),
        message.data.size());
}

void Status::set_state(ConnectionState state) {
  MSGR_ASSERT(state != ConnectionState::closed);
  const std::lock_guard lock(mutex_);
  if (state_ != ConnectionState::closed) {
    state_ = state;
  }
}

void Status::set_closed(const Error& reason) {
  const std::lock_guard lock(mutex_);
  if (state_ != ConnectionState::closed) {
    last_error_ = reason;
    state_ = ConnectionState::closed;
    refusing_sends = true;
  }
}

void Status::note_fault(const Error& reason) {
  // Under the lock, so that whoever sees the count or the reason finds the other too.
  const std::lock_guard lock(mutex_);
  count(&Counters::faults, reason.code() == Errc::peer_left ? 0 : 1);
  if (state_ != ConnectionState::closed) {
    last_error_ = reason;
  }
}

Error Status::refusal() const {
  return {Errc::closed, state_ == ConnectionState::closed
                            ? "the connection is closed: " + last_error().message()
                            : "the connection is closing"};
}

void Status::set_info(ConnectionInfo info) {
  const std::lock_guard lock(mutex_);
  info_ = std::move(info);
}

void Status::set_policy(const Policy& policy) {
  const std::lock_guard lock(mutex_);
  policy_ = policy;
  info_.lossy = policy.lossy;
}

void Status::set_throttles(const Policy& limits) {
  const std::lock_guard lock(mutex_);
  policy_ = with_throttles(policy_, limits);
}

void Status::set_peer_leaving(bool leaving) {
  const std::lock_guard lock(mutex_);
  info_.peer_leaving = leaving;
}

void Status::record(Latency latency, Duration duration) {
  latencies_.record(latency, duration);
  slot().latencies.record(latency, duration);
}

ConnectionStats Status::stats() const {
  ConnectionStats stats;
  stats.id = id_;
  counters_.add_to(stats.counters);
  latencies_.add_to(stats.latencies);
  stats.send_stalled = send_stalled;
  return stats;
}

void Status::set_user_state(std::shared_ptr<void> state) {
  const std::lock_guard lock(mutex_);
  if (!last_event_over_) {
    user_state_.swap(state);
  }
}

bool Status::run_after_last_event(Task& task) {
  const std::lock_guard lock(mutex_);
  if (!last_event_over_) {
    after_last_event_.push_back(std::move(task));
  }
  return !last_event_over_;
}

void Status::end_last_event() {
  std::shared_ptr<void> state;  // Outlives the lock.
  std::unique_lock lock(mutex_);
  MSGR_ASSERT(state_ == ConnectionState::closed && !last_event_over_);
  while (!after_last_event_.empty()) {
    std::vector<Task> due = std::exchange(after_last_event_, {});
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
