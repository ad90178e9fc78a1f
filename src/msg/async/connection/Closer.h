#pragma once

#include <utility>
#include <vector>

#include "msg/Connection.h"
#include "msg/os/Assert.h"

namespace msgr {

/// How a connection ends: the flush that may come first, who waits for the end, and what they are
/// told. It does no I/O. The connection's worker owns it.
///
///     open -> flushing -> probing -> flushed -> over
///
/// Any state may be passed over. Only a lossy session probes, since it has no acknowledgements:
/// the echo of a last keepalive shows that the peer has read all that came before.
class Closer {
 public:
  /// What the dispatch thread does last for the connection.
  struct LastEvent {
    bool reports_reset = false;
    Error result{};  ///< For the completions.
    std::vector<Completion> completions{};
  };

  void tell_at_end(Completion done) {
    MSGR_ASSERT(state_ != State::over);
    event_.completions.push_back(std::move(done));
  }
  /// The application did not ask for this end, so its dispatchers hear of it.
  void mark_as_reset() { event_.reports_reset = true; }

  void begin_flush() {
    if (state_ == State::open) {
      state_ = State::flushing;
    }
  }
  bool is_flushing() const { return state_ == State::flushing; }
  /// Messages were discarded, so a flush that is under way ends with `reason`.
  void on_messages_lost(Error reason) {
    if (state_ != State::open) {
      event_.result = std::move(reason);
    }
  }
  /// While is_flushing(): every message has its outcome.
  void on_queue_empty(bool needs_probe) {
    MSGR_ASSERT(is_flushing());
    state_ = needs_probe ? State::probing : State::flushed;
  }
  void on_probe_answered() {
    MSGR_ASSERT(state_ == State::probing);
    state_ = State::flushed;
  }

  /// Once. The completions get `reason`, unless a flush has come to its end.
  LastEvent finish(const Error& reason) {
    MSGR_ASSERT(state_ != State::over);
    if (std::exchange(state_, State::over) != State::flushed) {
      event_.result = reason;
    }
    return std::move(event_);
  }

 private:
  enum class State { open, flushing, probing, flushed, over };

  State state_ = State::open;
  LastEvent event_;
};

}  // namespace msgr
