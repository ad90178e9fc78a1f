#pragma once

#include <optional>
#include <vector>

#include "msg/async/tcp/TcpContext.h"
#include "msg/async/tcp/UnsentLimit.h"
#include "msg/async/uring/Readiness.h"
#include "msg/async/uring/Send.h"
#include "msg/async/uring/WorkerRing.h"

namespace msgr::uring {

/// The sending half of an open socket.
///
/// In a crowd, short sends wait for the turn's submission, with those of the other sockets. Long
/// ones go without a copy where that pays. Any other goes at once, while its bytes are still in the
/// cache. It takes no more while a send is in the kernel or the socket is full, so it holds little
/// that a close would lose, or that an urgent message would wait behind.
class SocketOutput {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    /// Raises on_writable().
    virtual void on_room() = 0;
    /// May come from within send(). `number` is an errno value. Nothing is sent after it.
    virtual void on_send_failed(int number) = 0;
  };

  /// All of these must outlive it.
  SocketOutput(Owner& owner, const TcpContext& tcp, WorkerRing& ring, const SocketHandle& socket,
               Readiness& readiness, bool leaves_this_host);

  // As those of ConnectedSocket.
  void send(BufferList& bytes);
  void shutdown();

  /// Whether a send has been submitted, and its result has yet to be handled.
  bool awaits_result() const { return next_ && next_->is_in_kernel(); }
  /// Call it when the socket is writable.
  void on_writable();

  /// Sends what it can without waiting, and hangs up. `socket` is the one that it was made with.
  /// The object may be in the middle of an event.
  void close(SocketHandle socket);

 private:
  enum class State : uint8_t { open, shutting_down, ended };

  OperationPtr<Send> make_send();
  void take(BufferList& bytes);
  bool suits_zero_copy(const BufferList& bytes) const;
  void send_directly(BufferList& bytes);
  void batch(BufferList& bytes);
  void lend(BufferList& bytes);
  void await_room();

  void on_completion(Send& send, const Completion& completion);
  void on_sent(int result, size_t offered_bytes);
  void proceed();
  void fail(int number);

  Owner& owner_;
  WorkerRing& ring_;
  const SocketHandle& socket_;
  Readiness& readiness_;

  /// Holds the bytes that were taken and that the kernel has not yet accepted.
  OperationPtr<Send> next_;
  /// Zero-copy sends whose memory the kernel still has. The socket's send buffer bounds them.
  std::vector<OperationPtr<Send>> lent_;
  /// How a long send goes. It steps down when the kernel refuses, or copies anyway.
  Send::Mode long_mode_;

  UnsentLimit unsent_limit_;
  /// When the kernel last refused bytes, until it takes more.
  std::optional<TimePoint> full_since_;
  State state_ = State::open;
  bool owes_room_ = false;
};

}  // namespace msgr::uring
