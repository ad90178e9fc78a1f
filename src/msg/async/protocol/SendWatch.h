#pragma once

#include <utility>

#include "msg/Time.h"

namespace msgr::protocol {

/// Finds out that a peer has taken nothing for a whole timeout. It counts looks instead of
/// measuring time, so a message reads no clock, and a standstill of this end costs only one look.
class SendWatch {
 public:
  enum class Peer { reading, quiet, stalled };

  SendWatch() = default;
  /// A `timeout` of zero is never over.
  explicit SendWatch(Duration timeout) : timeout_(timeout) {}

  bool watching() const { return next_look_ != TimePoint::max(); }
  TimePoint next_look() const { return next_look_; }
  void start(TimePoint now) { next_look_ = now + interval(); }
  void stop() { *this = SendWatch(timeout_); }

  void on_progress() { progressed_ = true; }
  bool reading() const { return progressed_; }

  Peer look(TimePoint now) {
    start(now);
    fruitless_looks_ = std::exchange(progressed_, false) ? 0 : fruitless_looks_ + 1;
    if (fruitless_looks_ == 0) {
      return Peer::reading;
    }
    return timeout_ != Duration::zero() && fruitless_looks_ >= kLooksPerTimeout ? Peer::stalled
                                                                                : Peer::quiet;
  }

  /// Whether a shortage at that time is later than any that a stalled peer has noted itself.
  bool is_recent(TimePoint shortage, TimePoint now) const {
    return shortage >= now - 2 * interval();
  }

 private:
  static constexpr int kLooksPerTimeout = 4;

  Duration interval() const {
    constexpr std::chrono::seconds kWithoutTimeout{5};
    return timeout_ == Duration::zero() ? kWithoutTimeout : timeout_ / kLooksPerTimeout;
  }

  Duration timeout_{};
  TimePoint next_look_ = TimePoint::max();
  int64_t fruitless_looks_ = 0;
  bool progressed_ = true;
};

}  // namespace msgr::protocol
