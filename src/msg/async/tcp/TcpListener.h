#pragma once

#include "msg/async/tcp/TcpContext.h"

namespace msgr {

enum class PortUse { exclusive, shared };

/// A socket that is bound to `address` and listens.
Result<SocketHandle> open_listener(const TcpContext& tcp, const SocketAddress& address,
                                   PortUse use);

/// A listening TCP socket, apart from how it accepts. When accepting fails, as for lack of
/// descriptors, it warns once, pauses and retries.
class TcpListener : public ServerSocket {
 public:
  ~TcpListener() override;

  SocketAddress address() const final { return address_; }
  void start(Worker& worker, std::shared_ptr<AcceptEvents> events) final;

 protected:
  TcpListener(Logger log, SocketHandle handle);

  /// Begins to accept. Called on worker(), at the start and after each pause.
  virtual void await_peers() = 0;

  Worker& worker() const { return *worker_; }
  int descriptor() const { return handle_.get(); }

  Worker& choose_worker() { return events_->choose_worker(); }
  void hand_over(Worker& owner, std::unique_ptr<ConnectedSocket> socket);

  void pause(const Error& cause);
  /// `number` is the errno of an accept. Returns false, and does not pause, if it concerns only one
  /// peer.
  bool pause_after(int number);
  /// The next pause warns again.
  void note_recovery() { warned_ = false; }

 private:
  const Logger log_;
  SocketHandle handle_;
  const SocketAddress address_;
  Worker* worker_ = nullptr;
  std::shared_ptr<AcceptEvents> events_;
  std::unique_ptr<Timer> resume_;
  bool warned_ = false;
};

}  // namespace msgr
