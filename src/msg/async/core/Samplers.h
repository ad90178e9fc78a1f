#pragma once

// These pick the messages to time, so that the clock and the histograms cost little under load,
// however many connections share that load.

#include <algorithm>

#include "msg/Time.h"

namespace msgr {

/// One thread's choice among the messages that it dispatches.
class DispatchSampler {
 public:
  /// `own_turn` is kept by the message's connection, so that a quiet one is timed among busy ones.
  bool due(TimePoint now, TimePoint own_turn) const { return now >= next_ || now >= own_turn; }
  /// After a slow handler the next message is due too, as timing it then costs next to nothing.
  void timed(TimePoint began, TimePoint ended, TimePoint& own_turn) {
    const bool slow = ended - began >= kGap;
    next_ = slow ? TimePoint() : began + kGap;
    own_turn = slow ? TimePoint() : began + kConnectionGap;
  }

 private:
  static constexpr std::chrono::microseconds kGap{200};
  static constexpr std::chrono::milliseconds kConnectionGap{100};
  TimePoint next_;
};

/// One worker's choice among the messages that it sends. It counts them, since even asking the time
/// shows in a quick round trip.
class SendSampler {
 public:
  bool due() { return untimed_++ >= gap_; }
  void timing(TimePoint now) {
    gap_ = now - last_ < kBusyInterval * untimed_ ? std::min(gap_ + 1, kLongestGap) : 0;
    untimed_ = 0;
    last_ = now;
  }

 private:
  static constexpr unsigned kLongestGap = 32;
  static constexpr std::chrono::microseconds kBusyInterval{100};
  TimePoint last_;
  unsigned untimed_ = 0;
  unsigned gap_ = 0;  // So many messages go untimed before the next.
};

}  // namespace msgr
