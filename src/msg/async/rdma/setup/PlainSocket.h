#pragma once

#include "msg/async/rdma/setup/WorkerContext.h"

namespace msgr::rdma {

/// An accepted TCP socket whose first bytes were read to see what they are. It replays them, and
/// then gets out of the way.
class PlainSocket final : public ConnectedSocket {
 public:
  PlainSocket(WorkerContext& worker_context, std::unique_ptr<SideChannel> channel);

  void start(SocketEvents& events) override;
  void send(BufferList& bytes) override { tcp_.send(bytes); }
  void receive_into(BufferList destination) override;
  void set_receiving(bool receiving) override;
  void shutdown() override { tcp_.shutdown(); }
  void close() override;
  SocketInfo info() const override;

 private:
  void replay();

  std::unique_ptr<SideChannel> channel_;
  ConnectedSocket& tcp_;
  Delivery delivery_;
  std::unique_ptr<Deferred> replay_;
  SocketEvents* unannounced_ = nullptr;
  bool replaying_ = true;
};

}  // namespace msgr::rdma
