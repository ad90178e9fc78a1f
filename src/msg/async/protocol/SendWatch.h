#pragma once

#include <utility>

#include "msg/Time.h"

namespace msgr::protocol {

/// Finds out that a peer has taken nothing for a whole timeout. It counts looks instead of
/// measuring time, so a message reads no clock, and a standstill of this end costs only one look.
class SendWatch {
 public:
  struct Finding {
    bool reader_short_of_room = false;
    bool stalled = false;
  };

  SendWatch() = default;
  /// A `timeout` of zero is never over.
  explicit SendWatch(Duration timeout) : timeout_(timeout) {}

  bool watching() const { return next_look_ != TimePoint::max(); }
  TimePoint next_look() const { return next_look_; }
  void start(TimePoint now) { next_look_ = now + interval(); }
  void stop() { *this = SendWatch(timeout_); }

  void on_progress() { progressed_ = true; }
  /// Room was wanted, and other connections held it.
  void on_shortage() { short_of_room_ = true; }

  /// `drained` means that nothing is queued. `deaf` means that all is written, and that this end is
  /// not reading, so that the peer's acknowledgements may be waiting for us.
  Finding look(TimePoint now, bool drained, bool deaf) {
    const bool on_time = now - interval() < next_look_;  // Or the shortage is old news.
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

  /// Whether a shortage at that time is later than any that a stalled peer has noted itself.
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
