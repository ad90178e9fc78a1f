#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "msg/Time.h"

namespace msgr::detail {

/// Slows a channel down while its peer turns calls away, or its connections keep ending. It then
/// keeps only as many requests out as the peer has taken, and probes for more room now and then:
/// with one request, and with twice as many each time that none comes back. A probe that fails
/// wastes a whole request, however large. It is back at full speed once no call waits.
class Pacer {
 public:
  /// `requests_out` no longer counts the one that came back.
  void on_turned_away(TimePoint now, size_t requests_out, std::string why) {
    slow_down(requests_out, now + (requests_out == 0 ? kShortPause : kProbeInterval),
              std::move(why));
  }
  /// The requests themselves may be what ends the connections.
  void on_connection_ended(TimePoint now, const std::string& why) {
    constexpr unsigned kMostPauses = 50;
    if (const unsigned earlier = ends_without_answer_++; earlier > 0) {
      slow_down(0, now + kShortPause * std::min(earlier, kMostPauses),
                "the last connection ended: " + why);
    }
  }
  void on_answer() { ends_without_answer_ = 0; }
  void end() { window_.reset(); }

  /// If it returns false, ask again after an answer, or at next_probe().
  bool may_send(TimePoint now, size_t requests_out) {
    constexpr size_t kLargestProbe = 4096;
    if (window_ && requests_out >= *window_ && next_probe_ <= now) {
      *window_ += std::exchange(probe_size_, std::min(2 * probe_size_, kLargestProbe));
      next_probe_ = now + kProbeInterval;
    }
    return !window_ || requests_out < *window_;
  }

  TimePoint next_probe() const { return next_probe_; }
  /// Null at full speed.
  const std::string* reason() const { return window_ ? &reason_ : nullptr; }

 private:
  static constexpr std::chrono::milliseconds kShortPause{20};
  static constexpr std::chrono::milliseconds kProbeInterval{100};

  void slow_down(size_t window, TimePoint next_probe, std::string why) {
    window_ = window;
    probe_size_ = 1;
    next_probe_ = next_probe;
    reason_ = std::move(why);
  }

  std::optional<size_t> window_;  // Empty at full speed.
  size_t probe_size_ = 1;
  TimePoint next_probe_;
  std::string reason_;
  unsigned ends_without_answer_ = 0;
};

}  // namespace msgr::detail
