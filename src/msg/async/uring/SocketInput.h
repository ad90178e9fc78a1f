#pragma once

#include "msg/async/tcp/TcpReader.h"
#include "msg/async/uring/Readiness.h"
#include "msg/async/uring/WorkerRing.h"

namespace msgr::uring {

/// The receiving half of an open socket. It reads in one of two ways.
///
/// While input comes in short pieces and the ring suits the worker's load, a multishot receive
/// brings it in provided buffers, with no system call for this socket. But that takes whatever
/// arrives, wanted or not. So when the user gives a destination or pauses, or the input becomes a
/// stream, the receive is cancelled. The TcpReader then reads whenever the socket is readable.
class SocketInput final : private SpinReader::Socket {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    /// Call catch_up() at the end of the turn.
    virtual void schedule_catch_up() = 0;
    /// Every byte has been delivered. `number` is an errno value, or 0 for an orderly end.
    virtual void on_input_ended(int number) = 0;
  };

  /// All of these must outlive it.
  SocketInput(Owner& owner, TcpContext& tcp, WorkerRing& ring, const SocketHandle& socket,
              Readiness& readiness, TcpReader& reader);

  /// Raises no event. Call it first, and whenever the user has paused, resumed or given a
  /// destination.
  void steer();
  /// Delivers what has waited, and what can be read now. Call it when the socket is readable too.
  void catch_up() { read_now(); }
  /// A multishot receive can take all the provided buffers' worth, so it needs a limit above that.
  void limit_read_ahead(uint64_t bytes);
  /// The socket has failed: catch_up() is to end the input when there is no more to read.
  void finish() { finishing_ = true; }
  /// Call it before the socket is closed. The object may be in the middle of an event.
  void stop();

 private:
  class Multishot;

  bool wants_multishot() const;
  void on_received(const Completion& completion);
  void take(Bytes bytes);
  void deliver_backlog();
  bool read();
  bool read_now() override;
  void await_input() override { steer(); }

  Owner& owner_;
  TcpContext& tcp_;
  WorkerRing& ring_;
  const SocketHandle& socket_;
  Readiness& readiness_;
  TcpReader& reader_;

  /// Never pending while `readiness_` wants the socket readable.
  OperationPtr<Operation> multishot_;
  /// Copies of what the multishot receive took between a pause and its cancellation.
  BufferList backlog_;
  /// How the multishot receive found the stream to end, after `backlog_`.
  std::optional<int> end_;
  /// How many reads in a row have suited a multishot receive. Setting it to 0 ends one.
  unsigned suitable_reads_ = 0;
  /// How many completions in a row have come without a crowd.
  unsigned lone_reads_ = 0;
  bool may_read_ahead_ = true;
  bool finishing_ = false;
};

}  // namespace msgr::uring
