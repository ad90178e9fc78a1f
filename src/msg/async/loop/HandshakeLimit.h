#pragma once

#include <deque>
#include <list>
#include <memory>

#include "msg/Config.h"
#include "msg/async/Worker.h"

namespace msgr {

/// Limits the handshakes that one worker has under way. Further sockets wait in line. While any
/// waits, a handshake whose peer has fallen silent is ended to make way. Used only on that worker.
class HandshakeLimit {
  struct UnderWay {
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
  using Place = std::list<UnderWay>::iterator;

  HandshakeLimit(Worker& worker, const Limits& limits) : worker_(worker), limits_(limits) {}

  void set_limits(const Limits& limits) {
    limits_ = limits;
    advance();
  }

  /// Runs `start` as soon as there is room, which may be within this call. `start` owns the socket
  /// and calls enter(). If the line is full, its oldest socket is dropped and the result is false.
  bool start_in_turn(Task start);
  /// Counts a handshake as under way. If it stays silent for too long, `make_way` is called. That
  /// either ends it, calls leave() and returns true, or returns false if the peer is not to blame.
  Place enter(Callback<bool()> make_way);
  /// The peer has sent something.
  void on_heard(Place place);
  void leave(Place place);
  /// Drops the sockets that wait. Call it on the worker, before the destructor.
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
  Limits limits_;
  std::list<UnderWay> under_way_;  // The longest silent first.
  TimePoint last_progress_;
  std::deque<Waiting> waiting_;
  std::unique_ptr<Timer> timer_;  // Only while a socket waits.
};

}  // namespace msgr
