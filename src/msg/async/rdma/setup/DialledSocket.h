#pragma once

#include "msg/async/rdma/setup/Negotiation.h"

namespace msgr::rdma {

/// Dials by RDMA and, under `async+auto`, by TCP if that fails. Then it passes every call on.
class DialledSocket final : public ConnectedSocket {
 public:
  DialledSocket(WorkerContext& worker_context, const DialOptions& options)
      : worker_context_(worker_context), options_(options) {}

  void start(SocketEvents& events) override;
  void send(BufferList& bytes) override;
  void receive_into(BufferList destination) override;
  void set_receiving(bool receiving) override;
  void shutdown() override;
  void close() override;
  SocketInfo info() const override;
  RemoteMemory* remote_memory() override { return inner_ ? inner_->remote_memory() : nullptr; }
  void watch_for_better_path() override;

 private:
  /// Passes a TCP socket's events on, and notes the last.
  class Relay;

  void on_dialled(Dial::Outcome outcome);
  void use_link(std::shared_ptr<Endpoint> endpoint);
  void use_tcp(std::string reason);
  void use(std::unique_ptr<ConnectedSocket> socket, SocketEvents& events);
  void schedule_probe(Duration least);
  void probe();
  void on_probed(const Dial::Outcome& outcome);
  void stop_dialling();

  WorkerContext& worker_context_;
  const DialOptions options_;
  SocketEvents* events_ = nullptr;
  std::unique_ptr<SocketEvents> relay_;
  std::unique_ptr<ConnectedSocket> inner_;
  std::unique_ptr<Dial> dial_;
  std::unique_ptr<Timer> probe_timer_;
  std::string tcp_reason_;
  bool closed_ = false;

  // What the user asked for before there was a socket.
  BufferList destination_;
  bool receiving_ = true;
  bool shut_down_ = false;
};

}  // namespace msgr::rdma
