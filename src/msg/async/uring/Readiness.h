#pragma once

#include "msg/async/Worker.h"
#include "msg/async/uring/Operation.h"

namespace msgr::uring {

/// Runs a task once for each want(), when a socket is ready or has failed. As with a Watch, the task
/// may run although the socket is not ready, and may destroy its own handle.
class Readiness {
 public:
  enum class Direction : uint8_t { read, write };

  Readiness(Ring& ring, int descriptor, Direction direction, Task task);
  Readiness(const Readiness&) = delete;
  Readiness& operator=(const Readiness&) = delete;

  void want();
  bool is_wanted() const { return wanted_; }
  /// Call it before the descriptor is closed. No want() may follow.
  void stop();

 private:
  class Poll;

  void on_polled(int result);
  void report();

  Worker& worker_;
  const Task task_;
  OperationPtr<Operation> poll_;
  /// Takes the place of `poll_` once the peer has ended its stream.
  std::unique_ptr<Watch> watch_;
  const int descriptor_;
  const Direction direction_;
  bool wanted_ = false;
};

}  // namespace msgr::uring
