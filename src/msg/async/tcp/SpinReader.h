#pragma once

#include <memory>

#include "msg/async/Worker.h"

namespace msgr {

/// For a worker that spins: reads one socket in every loop turn, without waiting for it to be
/// readable, which saves two system calls for each message. A socket gets that place by having
/// input twice in a row, and input on another ends it. It belongs to the worker.
class SpinReader final : private Poller {
 public:
  class Socket {
   public:
    /// Returns whether there was any input.
    virtual bool read_now() = 0;
    /// It is no longer read in every turn, and must wait to be readable.
    virtual void await_input() = 0;

   protected:
    ~Socket() = default;
  };

  void note_input(Worker& worker, Socket& socket);
  bool reads(const Socket& socket) const { return polling_ && latest_ == &socket; }
  /// Call it when `socket` closes.
  void forget(const Socket& socket);

 private:
  bool poll() override;
  bool prepare_to_sleep() override;
  void stop_polling();

  /// The socket that last had input.
  Socket* latest_ = nullptr;
  std::unique_ptr<PollHook> polling_;
  unsigned empty_polls_ = 0;
};

}  // namespace msgr
