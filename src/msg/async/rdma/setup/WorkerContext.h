#pragma once

#include <list>
#include <memory>
#include <vector>

#include "msg/async/loop/HandshakeLimit.h"
#include "msg/async/rdma/stream/Endpoint.h"

namespace msgr::rdma {

class Acceptance;

/// The stack's part on one worker: its device contexts, which come and go with their connections,
/// and the accepted sockets that are still in their handshake. All but tallies() is for that worker
/// only.
class WorkerContext {
 public:
  WorkerContext(StackState& stack, Worker& worker, const HandshakeLimit::Limits& limits);
  ~WorkerContext();

  StackState& stack() const { return stack_; }
  Worker& worker() const { return worker_; }
  WorkerTallies& tallies() { return tallies_; }

  Result<std::shared_ptr<Endpoint>> create_link(const SocketAddress& local,
                                                std::optional<Fabric> fabric, bool client);
  /// Passes the socket on to `events` if its handshake succeeds.
  void accept(std::unique_ptr<ConnectedSocket> tcp, std::shared_ptr<AcceptEvents> events);

  /// As in NetworkStack.
  void drain(Task done);

 private:
  struct LaneEntry {
    std::shared_ptr<DeviceContext> device_context;
    bool was_unused = false;
  };

  Result<std::shared_ptr<DeviceContext>> device_context_for(const std::shared_ptr<Device>& device);
  void start_accepting(std::unique_ptr<ConnectedSocket> tcp, std::shared_ptr<AcceptEvents> events);
  void tick();
  void stop_ticking();
  void continue_drain();

  StackState& stack_;
  Worker& worker_;
  HandshakeLimit handshake_limit_;
  WorkerTallies tallies_;
  std::vector<LaneEntry> device_contexts_;
  std::list<Acceptance> acceptances_;
  std::unique_ptr<Timer> ticker_;
  std::unique_ptr<Timer> drain_timer_;
  Task on_drained_;
  bool draining_ = false;
};

}  // namespace msgr::rdma
