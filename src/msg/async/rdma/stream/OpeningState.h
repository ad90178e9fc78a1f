#pragma once

#include "msg/os/Assert.h"

namespace msgr::rdma {

/// An endpoint's exchange of `open` messages, with no I/O. The dialler sends first, as iWARP
/// requires, and the listener answers:
///
///     dialler:   waiting -> must_send -> awaiting_answer -> open
///     listener:  waiting -> must_answer -> open
class OpeningState {
 public:
  /// Stays true after the endpoint has closed.
  bool is_open() const { return phase_ == Phase::open; }
  bool must_send() const { return phase_ == Phase::must_send || phase_ == Phase::must_answer; }

  /// The dialler's queue pair is connected.
  void on_dialled() { phase_ = phase_ == Phase::waiting ? Phase::must_send : phase_; }

  void on_sent() {
    MSGR_ASSERT(must_send());
    phase_ = phase_ == Phase::must_answer ? Phase::open : Phase::awaiting_answer;
  }

  /// For every message. Returns false unless the peer's first message, and no other, is `open`.
  [[nodiscard]] bool on_received(bool is_open_message) {
    if (phase_ >= Phase::must_answer) {
      return !is_open_message;
    }
    if (is_open_message) {
      phase_ = phase_ == Phase::awaiting_answer ? Phase::open : Phase::must_answer;
    }
    return is_open_message;
  }

 private:
  enum class Phase { waiting, must_send, awaiting_answer, must_answer, open };

  Phase phase_ = Phase::waiting;
};

}  // namespace msgr::rdma
