#pragma once

#include "msg/async/rdma/stream/Endpoint.h"

namespace msgr::rdma {

/// The socket for an endpoint that has opened. The endpoint may outlive it while it closes.
class EndpointSocket final : public ConnectedSocket {
 public:
  explicit EndpointSocket(std::shared_ptr<Endpoint> endpoint) : endpoint_(std::move(endpoint)) {}
  ~EndpointSocket() override { endpoint_->close(); }

  void start(SocketEvents& events) override { endpoint_->start(events); }
  void send(BufferList& bytes) override { endpoint_->send(bytes); }
  void receive_into(BufferList destination) override {
    endpoint_->receive_into(std::move(destination));
  }
  void set_receiving(bool receiving) override { endpoint_->set_receiving(receiving); }
  void shutdown() override { endpoint_->shutdown(); }
  void close() override { endpoint_->close(); }
  SocketInfo info() const override { return endpoint_->info(); }
  RemoteMemory* remote_memory() override { return endpoint_->remote_memory(); }
  void mark_section(uint64_t offset, size_t size) override {
    endpoint_->mark_section(offset, size);
  }
  Buffer section_memory(uint64_t offset, size_t size) override {
    return endpoint_->section_memory(offset, size);
  }
  void on_session_ready(const SessionHints& hints) override { endpoint_->on_session_ready(hints); }

 private:
  std::shared_ptr<Endpoint> endpoint_;
};

}  // namespace msgr::rdma
