#pragma once

#include <algorithm>
#include <utility>

namespace msgr::uring {

/// Judges whether a worker's loop turns serve enough sockets for batching to pay. With one or two,
/// the ring saves no system call, and a sleeping worker takes longer to wake through it.
class Crowd {
 public:
  /// `socket` is only compared.
  void note_input(const void* socket) { sockets_ += std::exchange(latest_, socket) != socket; }

  /// Turns without input say nothing. A full turn counts for more than a thin one, because it
  /// stands for more messages.
  void end_turn() {
    if (sockets_ > 0) {
      score_ = std::clamp(score_ + std::exchange(sockets_, 0) - kBreakEvenSockets, 0, kMostScore);
      is_present_ = score_ > (is_present_ ? 0 : kMostScore / 2);
      latest_ = nullptr;
    }
  }

  bool is_present() const { return is_present_; }

 private:
  static constexpr int kBreakEvenSockets = 3;
  static constexpr int kMostScore = 128;

  const void* latest_ = nullptr;
  int sockets_ = 0;
  int score_ = 0;
  bool is_present_ = false;
};

}  // namespace msgr::uring
