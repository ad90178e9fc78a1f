#pragma once

#include <optional>

#include "msg/async/uring/SocketInput.h"
#include "msg/async/uring/SocketOutput.h"
#include "msg/async/uring/UringContext.h"

namespace msgr::uring {

/// One TCP connection: its opening and its end, and the wiring of its two halves. Before start() it
/// has nothing of its worker's, so any thread may destroy it.
class UringSocket final : public ConnectedSocket,
                          private SocketInput::Owner,
                          private SocketOutput::Owner {
 public:
  /// One that will dial.
  UringSocket(std::shared_ptr<UringContext> context, Worker& worker, const DialOptions& options);
  /// One that was accepted.
  UringSocket(std::shared_ptr<UringContext> context, Worker& worker, SocketHandle handle,
              const SocketAddress& peer);
  ~UringSocket() override { close(); }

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

  Error open();
  void handle_writable();
  void finish_dial();
  void become_open();
  void catch_up();
  void end(Error reason);

  void schedule_catch_up() override { catch_up_->schedule(); }
  void on_input_ended(int number) override;
  void on_room() override { events_->on_writable(); }
  void on_send_failed(int number) override;

  std::shared_ptr<UringContext> context_;
  Worker& worker_;
  WorkerRing* ring_ = nullptr;
  SocketEvents* events_ = nullptr;
  SocketHandle handle_;
  /// A method may not raise an event, so it schedules this to raise it at the end of the turn.
  std::unique_ptr<Deferred> catch_up_;
  /// Made when `handle_` is open.
  std::optional<Readiness> readiness_;
  SocketAddress local_;
  SocketAddress peer_;

  State state_;
  bool shut_down_ = false;
  /// Found within a method, and not yet reported.
  Error failure_;

  /// Its delivery is started only while the state is `open`.
  TcpReader reader_;
  /// Made when the socket opens.
  std::optional<SocketInput> input_;
  std::optional<SocketOutput> output_;
};

}  // namespace msgr::uring
