#pragma once

#include <optional>

#include "msg/async/SocketDelivery.h"
#include "msg/async/posix/TcpContext.h"
#include "msg/async/posix/UnsentLimit.h"
#include "msg/async/posix/WakeThreshold.h"

namespace msgr {

/// One TCP connection. Before start() it has no handle of its worker, so any thread may destroy it.
class PosixSocket final : public ConnectedSocket, private Poller {
 public:
  /// One that will dial.
  PosixSocket(std::shared_ptr<TcpContext> tcp, Worker& worker, const DialOptions& options);
  /// One that was accepted.
  PosixSocket(std::shared_ptr<TcpContext> tcp, Worker& worker, SocketHandle handle,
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
  Error dial();
  std::string dial_action() const;
  void finish_dial();
  void become_open();

  void catch_up();
  void handle_writable();
  bool receive();
  void await_input(bool had_some);
  bool poll() override;
  bool prepare_to_sleep() override;
  void stop_polling();
  bool read_once(size_t& total);
  void adapt_scratch_limit(size_t filled);
  size_t deliver(Bytes bytes);

  Error lost(int number) const;
  void end(Error reason);

  std::shared_ptr<TcpContext> tcp_;
  Worker& worker_;
  SocketEvents* events_ = nullptr;
  SocketHandle handle_;
  std::unique_ptr<Watch> watch_;
  /// While set, the socket is read in every loop turn, without waiting for `watch_`.
  std::unique_ptr<PollHook> polling_;
  /// Only while a long destination is being filled.
  std::unique_ptr<WakeThreshold> wake_threshold_;
  /// A method may not raise an event, so it schedules this to raise it at the end of the turn.
  std::unique_ptr<Deferred> catch_up_;
  SocketAddress local_;
  SocketAddress peer_;

  State state_;
  bool sending_ = true;
  bool awaiting_writable_ = false;
  unsigned empty_polls_ = 0;
  UnsentLimit unsent_limit_{tcp_->least_unsent_bytes};
  /// When the kernel last refused bytes, until it takes more.
  std::optional<TimePoint> full_since_;
  /// Found within a method, and not yet reported.
  Error failure_;

  TcpCommons* commons_ = nullptr;
  /// How much of the scratch buffer the next read may fill.
  size_t scratch_limit_ = kPageBytes;
  /// Started only while the state is `open`.
  SocketDelivery delivery_;
  /// Bytes that had been read already when a handler called set_receiving(false).
  Buffer held_;
};

}  // namespace msgr
