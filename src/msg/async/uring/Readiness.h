#pragma once

#include "msg/async/uring/WorkerRing.h"

namespace msgr::uring {

/// Waits for a socket, with the promises of a Watch. It asks the ring while that is the cheaper
/// way, and otherwise the worker.
class Readiness final : public Watch {
 public:
  /// The tasks may call stop().
  Readiness(WorkerRing& ring, int descriptor, Task on_readable, Task on_writable);
  Readiness(const Readiness&) = delete;
  Readiness& operator=(const Readiness&) = delete;

  void want_readable() override { want(read_); }
  void want_writable() override { want(write_); }
  bool wants_readable() const { return read_.waiting != Waiting::no; }
  bool wants_writable() const { return write_.waiting != Waiting::no; }

  /// Takes the socket off the worker's watch list if nothing waits there. On that list, each packet
  /// would wake the worker even though the ring receives it.
  void leave_worker();
  /// Call it before the descriptor is closed. Nothing may be wanted after it.
  void stop();

 private:
  class Poll;
  enum class Waiting : uint8_t { no, in_ring, in_worker };

  struct Direction {
    const Task task;
    /// Made when it is first needed.
    OperationPtr<Operation> poll{};
    Waiting waiting = Waiting::no;
  };

  void want(Direction& direction);
  bool join_worker();
  static void report(Direction& direction);

  WorkerRing& ring_;
  const int descriptor_;
  bool peer_has_ended_ = false;
  Direction read_;
  Direction write_;
  std::unique_ptr<Watch> watch_;
};

}  // namespace msgr::uring
