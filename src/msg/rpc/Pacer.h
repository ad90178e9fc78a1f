#pragma once

#include <optional>
#include <string>

#include "msg/Time.h"

namespace msgr::detail {

/// Slows a channel down while its peer turns calls away, or its connections keep ending. After a
/// pause, one waiting call goes for each that is answered, and a few more at each probe. It is back
/// at full speed once none waits.
class Pacer {
 public:
  void on_turned_away(TimePoint now, std::string why) {
    pause(now, kProbeInterval, std::move(why));
  }
  /// The requests themselves may be what ends the connections.
  void on_connection_ended(TimePoint now, const std::string& why) {
    constexpr unsigned kMostIntervals = 50;
    if (const unsigned earlier = ends_without_answer_++; earlier > 0) {
      pause(now, kProbeInterval * std::min(earlier, kMostIntervals),
            "the last connection ended: " + why);
    }
  }
  void on_answer() {
    ends_without_answer_ = 0;
    if (allowance_) {
      ++*allowance_;
    }
  }
  void end() { allowance_.reset(); }

  /// If it returns false, ask again after an answer, or at next_probe().
  bool may_send(TimePoint now) {
    constexpr size_t kCallsInProbe = 64;
    if (allowance_ && next_probe_ <= now) {
      *allowance_ += kCallsInProbe;
      next_probe_ = now + kProbeInterval;
    }
    return allowance_ != 0U;
  }
  void on_sent() {
    if (allowance_) {
      --*allowance_;
    }
  }

  TimePoint next_probe() const { return next_probe_; }
  /// Null at full speed.
  const std::string* reason() const { return allowance_ ? &reason_ : nullptr; }

 private:
  static constexpr std::chrono::milliseconds kProbeInterval{20};

  void pause(TimePoint now, Duration length, std::string why) {
    allowance_ = 0;
    reason_ = std::move(why);
    if (next_probe_ <= now) {
      next_probe_ = now + length;
    }
  }

  std::optional<size_t> allowance_;  // Empty at full speed.
  TimePoint next_probe_;
  std::string reason_;
  unsigned ends_without_answer_ = 0;
};

}  // namespace msgr::detail
