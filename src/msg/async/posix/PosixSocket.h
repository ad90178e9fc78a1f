#pragma once

#include <optional>

#include "msg/async/posix/PosixContext.h"
#include "msg/async/tcp/TcpReader.h"
#include "msg/async/tcp/UnsentLimit.h"

namespace msgr {

/// One TCP connection. Before start() it has no handle of its worker, so any thread may destroy it.
class PosixSocket final : public ConnectedSocket, private SpinReader::Socket {
 public:
  /// One that will dial.
  PosixSocket(std::shared_ptr<PosixContext> tcp, Worker& worker, const DialOptions& options);
  /// One that was accepted.
  PosixSocket(std::shared_ptr<PosixContext> tcp, Worker& worker, SocketHandle handle,
              const SocketAddress& peer);
  ~PosixSocket() override { close(); }

  void start(SocketEvents& events) override;
  void send(BufferList& bytes) override;
  void receive_into(BufferList destination) override;
  void set_receiving(bool receiving) override;
  void shutdown() override;
  void close() override;
  SocketInfo info() const override;
  void on_session_ready(const SessionHints& hints) override;

 private:
  enum class State : uint8_t { dialling, accepted, open, closed };

  Error open_and_watch();
  void finish_dial();
  void become_open();

  void catch_up();
  void handle_writable();
  bool read_now() override;
  void await_input() override;

  void end(Error reason);

  std::shared_ptr<PosixContext> tcp_;
  Worker& worker_;
  SocketEvents* events_ = nullptr;
  SocketHandle handle_;
  std::unique_ptr<Watch> watch_;
  /// A method may not raise an event, so it schedules this to raise it at the end of the turn.
  std::unique_ptr<Deferred> catch_up_;
  SocketAddress local_;
  SocketAddress peer_;

  State state_;
  bool sending_ = true;
  bool awaiting_writable_ = false;
  UnsentLimit unsent_limit_{tcp_->least_unsent_bytes};
  /// When the kernel last refused bytes, until it takes more.
  std::optional<TimePoint> full_since_;
  /// Found within a method, and not yet reported.
  Error failure_;

  PosixCommons* commons_ = nullptr;
  /// Its delivery is started only while the state is `open`.
  TcpReader reader_;
};

}  // namespace msgr
