#pragma once

#include <optional>

#include "msg/Error.h"
#include "msg/Time.h"
#include "msg/async/protocol/Demand.h"

namespace msgr::protocol {

/// The deadlines of one ready socket: when to send a heartbeat, and when the peer has been silent,
/// idle or too slow with a message. Traffic only moves deadlines later, so one timer for
/// next_check() is enough and a message needs no timer call. A zero duration turns its rule off.
class Liveness {
 public:
  struct Limits {
    Duration silence{};
    Duration idle{};
    Duration stall{};
  };

  /// We ask the peer for this many heartbeats within `Limits::silence`.
  static constexpr int kHeartbeatsPerTimeout = 4;

  Liveness() = default;
  Liveness(const Limits& limits, TimePoint now)
      : limits_(limits), last_heard_(now), last_active_(now), last_heartbeat_(now) {}

  void send_heartbeats_every(Duration interval);
  const Limits& limits() const { return limits_; }
  /// A new `silence` counts from `now`.
  void set_limits(const Limits& limits, TimePoint now);
  TimePoint last_heard() const { return last_heard_; }

  void on_bytes(TimePoint now) { last_heard_ = now; }
  /// A frame other than a heartbeat was sent or received.
  void on_activity(TimePoint now) { last_active_ = now; }
  /// Memory is set aside for a message, and the socket has delivered `total_bytes` so far.
  void on_partial_message(TimePoint now, uint64_t total_bytes);
  void on_message_end() { progress_.reset(); }

  struct Verdict {
    Error timeout{};
    bool send_heartbeat = false;
  };
  /// `holding` means that this end has stopped reading, so the peer is neither silent nor idle.
  /// `demand` tells whether others wait for the memory of the message that is arriving.
  Verdict check(TimePoint now, bool holding, const Demand& demand = {});
  TimePoint next_check() const;

 private:
  struct Progress {
    TimePoint since;
    uint64_t bytes_then;
    uint64_t bytes_now;
    std::optional<uint64_t> turns_then{};  // Demand::turns, if anyone was waiting.
  };

  Error judge_progress(TimePoint now, const Demand& demand);

  Limits limits_;
  Duration heartbeat_interval_{};
  TimePoint last_heard_;
  TimePoint last_active_;
  TimePoint last_heartbeat_;
  std::optional<Progress> progress_;
  bool excused_ = false;
};

}  // namespace msgr::protocol
