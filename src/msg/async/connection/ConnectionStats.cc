// What a connection reports of itself, to any thread.

#include <fmt/core.h>

#include "msg/async/connection/AsyncConnection.h"

namespace msgr {

void AsyncConnection::record(Latency latency, Duration duration) {
  latencies_.record(latency, duration);
  core_->slots[worker_index_.load(std::memory_order_relaxed)].latencies.record(latency, duration);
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
  stats.id = id_;
  stats.worker = worker_index_;
  counters_.add_to(stats.counters);
  latencies_.add_to(stats.latencies);
  stats.send_queue_bytes = send_account_.bytes();
  stats.dispatch_queue_bytes = inbox_.bytes();
  stats.send_stalled = send_stalled_;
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

}  // namespace msgr
