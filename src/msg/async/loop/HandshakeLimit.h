#pragma once

#include <deque>
#include <list>
#include <memory>

#include "msg/Config.h"
#include "msg/async/Worker.h"

namespace msgr {

/// Bounds the handshakes that one worker has under way. Further sockets wait their turn, and while
/// any waits, a handshake whose peer has fallen silent makes way. It belongs to that worker.
class HandshakeLimit {
  struct Handshake {
    Callback<bool()> make_way;
    TimePoint heard_at;
  };

 public:
  struct Limits {
    size_t under_way = 1;
    size_t waiting = 1;
    /// No socket waits for longer, since its peer has given up by then.
    Duration timeout{};

    /// One worker's part of what the options allow.
    static Limits from(const Config& config, size_t workers);
  };
  using Place = std::list<Handshake>::iterator;

  HandshakeLimit(Worker& worker, const Limits& limits) : worker_(worker), limits_(limits) {}

  /// Runs `start`, which owns the socket and calls enter(), when there is room: at once, if there
  /// is now. If too many wait already, it drops the oldest of them and returns false.
  bool start_in_turn(Task start);
  /// `make_way` either ends the handshake, with leave(), or returns false if the silence is not
  /// the peer's doing.
  Place enter(Callback<bool()> make_way);
  void on_heard(Place place);
  void leave(Place place);
  /// Drops the sockets that wait. It must come before the destructor, on the worker.
  void close();

 private:
  struct Waiting {
    Task start;
    TimePoint since;
  };

  bool has_room() const { return under_way_.size() < limits_.under_way; }
  Duration allowed_silence() const;
  TimePoint next_eviction() const;
  void restart_silence(Place place);
  bool ask_to_make_way(Place place);
  void advance();

  Worker& worker_;
  const Limits limits_;
  std::list<Handshake> under_way_;  // The longest silent first.
  TimePoint last_progress_;
  std::deque<Waiting> waiting_;
  std::unique_ptr<Timer> timer_;  // Only while a socket waits.
};

}  // namespace msgr
