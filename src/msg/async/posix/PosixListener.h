#pragma once

#include "msg/async/posix/TcpContext.h"

namespace msgr {

/// A listening TCP socket. When accepting fails, as for lack of descriptors, it pauses and retries.
class PosixListener final : public ServerSocket {
 public:
  static Result<std::unique_ptr<ServerSocket>> open(std::shared_ptr<TcpContext> tcp,
                                                    const SocketAddress& address);

  PosixListener(std::shared_ptr<TcpContext> tcp, SocketHandle handle);
  ~PosixListener() override;

  SocketAddress address() const override { return address_; }
  void start(Worker& worker, std::shared_ptr<AcceptEvents> events) override;

 private:
  void await_peers();
  void accept_some();
  void pause(const Error& cause);

  std::shared_ptr<TcpContext> tcp_;
  SocketHandle handle_;
  SocketAddress address_;
  Worker* worker_ = nullptr;
  std::shared_ptr<AcceptEvents> events_;
  std::unique_ptr<Watch> watch_;
  std::unique_ptr<Timer> resume_;
  bool warned_ = false;
};

}  // namespace msgr
