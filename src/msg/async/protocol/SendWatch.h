#pragma once

#include <utility>

#include "msg/Time.h"

namespace msgr::protocol {

/// Detects a peer that has taken none of our bytes for a whole timeout. The owner calls look() a
/// few times per timeout, and the looks without progress are counted. So a message reads no clock,
/// and if this process is stopped for a long time, that counts as only one look.
class SendWatch {
 public:
  struct Finding {
    bool reader_short_of_room = false;  ///< The peer reads, but other connections hold the budget.
    bool stalled = false;
  };

  /// With a `timeout` of zero, the peer never counts as stalled.
  explicit SendWatch(Duration timeout) : timeout_(timeout) {}

  /// A new timeout begins anew.
  void set_timeout(Duration timeout) {
    if (timeout != timeout_) {
      *this = SendWatch(timeout);
    }
  }

  bool watching() const { return next_look_ != TimePoint::max(); }
  TimePoint next_look() const { return next_look_; }
  void start(TimePoint now) { next_look_ = now + interval(); }
  void stop() { *this = SendWatch(timeout_); }

  void on_progress() { progressed_ = true; }
  /// A message was refused because other connections hold the send budget.
  void on_shortage() { short_of_room_ = true; }

  /// `drained` means that nothing is queued. `deaf` means that all is written, and that this end is
  /// not reading, so that the peer's acknowledgements may be waiting for us.
  Finding look(TimePoint now, bool drained, bool deaf) {
    const bool on_time = now - interval() < next_look_;  // If not, the shortage is outdated.
    start(now);
    const bool progressed = std::exchange(progressed_, false);
    // Buffers take some bytes even for a frozen peer, so one look with progress proves nothing.
    const bool reading = drained || (progressed && progressed_before_);
    progressed_before_ = progressed;
    fruitless_looks_ = progressed || drained ? 0 : fruitless_looks_ + 1;
    return {.reader_short_of_room = std::exchange(short_of_room_, false) && reading && on_time,
            .stalled = timeout_ != Duration::zero() &&
                       fruitless_looks_ >= kLooksPerTimeout * (deaf ? kTimeoutsWhileDeaf : 1)};
  }

  /// Whether `shortage` is so recent that a connection that is now stalled cannot have reported it.
  bool is_recent(TimePoint shortage, TimePoint now) const {
    return shortage >= now - 2 * interval();
  }

 private:
  static constexpr int kLooksPerTimeout = 4;
  static constexpr int64_t kTimeoutsWhileDeaf = 3;

  Duration interval() const {
    constexpr std::chrono::seconds kWithoutTimeout{5};
    return timeout_ == Duration::zero() ? kWithoutTimeout : timeout_ / kLooksPerTimeout;
  }

  Duration timeout_{};
  TimePoint next_look_ = TimePoint::max();
  int64_t fruitless_looks_ = 0;
  bool progressed_ = true;
  bool progressed_before_ = false;
  bool short_of_room_ = false;
};

}  // namespace msgr::protocol
