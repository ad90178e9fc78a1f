#pragma once

#include <cstdint>
#include <optional>

#include "msg/Time.h"
#include "msg/async/protocol/Session.h"

namespace msgr::protocol {

/// Decides when a connection with no socket dials, pauses, stands by or gives up. Each event
/// returns what to do, and on_timer() is then due at timer(). The connection's worker owns it.
class Redial {
 public:
  struct Limits {
    Duration initial_backoff{};
    Duration max_backoff{};
    Duration handshake_timeout{};
    Duration standby_timeout{};  ///< Zero is for ever.
  };

  enum class Action {
    dial,
    back_off,      ///< Only wait for the timer.
    stand_by,      ///< Wait until either end has something to send.
    abandon_dial,  ///< The handshake has taken too long, which is a fault.
    give_up,       ///< The application's deadline has passed.
    review_queue,  ///< Check whether others need the room of the messages that wait in standby.
    end_standby,
  };

  explicit Redial(const Limits& limits) : limits_(limits) {}

  /// A wait that is under way follows them too.
  void set_limits(const Limits& limits, TimePoint now);

  /// Begins a round of dials: the first, or one that ends a standby.
  Action begin(TimePoint now);
  /// `recovery` is anything but `close`. `told_to_wait` means that the peer's own dial is coming.
  Action on_fault(Recovery recovery, bool told_to_wait, TimePoint now, uint64_t random);
  Action on_timer(TimePoint now);
  /// A dial has failed, but the peer has another address, which is tried without a pause.
  Action try_next_address(TimePoint now) { return dial(now); }
  /// Forgets the backoff. Returns `dial` if that ends a pause.
  std::optional<Action> hurry(TimePoint now);
  /// A socket is on its way, or none is needed, so the timer stops.
  void stop();
  /// A socket is ready, so earlier failures are forgotten.
  void on_ready();
  /// The socket that was ready moved a message or lasted long, so its loss is no reason to pause.
  void on_useful_socket() { useless_sockets_ = 0; }

  /// How long each round of dials may take. A round that is under way can only be shortened, so
  /// asking again does not put its end off.
  void set_deadline(Duration deadline, TimePoint now);
  /// In standby, while messages are queued: has on_timer() ask for a review of them.
  void watch_queue(TimePoint now);
  /// Someone waits for our dial: the peer, or the application for its result.
  void owe_dial() { dial_owed_ = true; }

  bool dial_owed() const { return dial_owed_; }
  /// Whether a dial has failed since a socket was last ready.
  bool has_failed() const { return has_failed_; }
  /// TimePoint::max() if there is nothing to wait for.
  TimePoint timer() const { return timer_; }

 private:
  enum class State : uint8_t { idle, dialling, backing_off, standby };

  void start_round(TimePoint now);
  void set_end_of_standby();
  Action dial(TimePoint now);
  Action back_off(Duration longest, TimePoint now, uint64_t random);

  Limits limits_;
  std::optional<Duration> deadline_;
  TimePoint timer_ = TimePoint::max();
  TimePoint ends_at_ = TimePoint::max();  // Of the round of dials, or of the standby.
  TimePoint standby_since_;
  Duration backoff_{};
  unsigned useless_sockets_ = 0;  // In a row.
  State state_ = State::idle;
  bool has_failed_ = false;
  bool dial_owed_ = false;
};

}  // namespace msgr::protocol
