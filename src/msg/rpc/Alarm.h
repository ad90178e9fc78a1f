#pragma once

#include <vector>

#include "msg/Connection.h"

namespace msgr::detail {

/// `now + delay`, where a delay too long to add means never.
constexpr TimePoint time_after(TimePoint now, Duration delay) {
  return delay >= TimePoint::max() - now ? TimePoint::max() : now + std::max(delay, Duration());
}

/// Runs `task` exactly once: on the connection's worker or, if the connection has closed, after its
/// last event.
inline void run_on(Connection& connection, Task task) {
  const auto shared = std::make_shared<Task>(std::move(task));
  if (!connection.post([shared] { (*shared)(); })) {
    connection.close_after_flush([shared](const Error&) { (*shared)(); });
  }
}

/// Wakes its owner on a connection's worker, by the earliest time that was asked for. The owner
/// then sets it again for whatever is left, and must guard it against other threads.
///
/// A task of post_after() cannot be taken back. So one is added only if it is due before all
/// others, on a grid of 1 ms and at most 1 s ahead, which keeps them few.
class Alarm {
 public:
  /// A lossless connection in standby does not notice that its peer is gone, so those who wait for
  /// the peer look at it this often.
  static constexpr std::chrono::seconds kLongestSleep{1};
  /// Likewise while it has no socket, as a dial that reaches its own messenger brings no event.
  /// Once a dial has failed that is unlikely, and thousands may be waiting for a dead peer.
  static Duration dial_poll(const Connection& connection) {
    return connection.last_error() ? kLongestSleep : Duration(std::chrono::milliseconds(50));
  }

  bool rings_by(TimePoint due) const { return !set_for_.empty() && set_for_.back() <= due; }

  /// `ring(time)` must pass its argument to on_ring().
  void set(Connection& connection, TimePoint due, auto ring) {
    const TimePoint now = connection.now();
    due = std::chrono::ceil<std::chrono::milliseconds>(std::min(due, now + kLongestSleep));
    if (!rings_by(due)) {
      set_for_.push_back(due);
      connection.post_after(std::max(due - now, Duration()),
                            [ring = std::move(ring), due] { ring(due); });
    }
  }
  void on_ring(TimePoint time) { std::erase(set_for_, time); }
  /// The connection has closed, and dropped the tasks.
  void forget() { set_for_.clear(); }

 private:
  std::vector<TimePoint> set_for_;  // The earliest is last.
};

}  // namespace msgr::detail
