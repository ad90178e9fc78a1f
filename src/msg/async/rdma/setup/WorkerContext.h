#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "msg/async/rdma/setup/IdleCloser.h"
#include "msg/async/rdma/stream/Endpoint.h"

namespace msgr::rdma {

/// The stack's part on one worker. It makes a DeviceContext when an endpoint needs one, and drops
/// it a while after the last endpoint has gone. Other threads may only call tallies().
class WorkerContext {
 public:
  WorkerContext(StackState& stack, Worker& worker);

  WorkerTallies& tallies() { return tallies_; }

  /// On the device that has the address `local`, and on `fabric` if that is given. `client`: it
  /// counts against the clients' share of the receive buffers.
  Result<std::shared_ptr<Endpoint>> create_endpoint(const SocketAddress& local,
                                                    std::optional<Fabric> fabric, bool client);

  /// As in NetworkStack.
  void drain(Task done);

 private:
  struct DeviceInUse {
    std::shared_ptr<Device> device;
    std::shared_ptr<DeviceContext> context;
    bool was_unused = false;  // At the previous tick.
  };

  Result<std::shared_ptr<DeviceContext>> device_context_for(const std::shared_ptr<Device>& device);
  void retire(DeviceInUse& entry);
  void forget_retired();
  void tick();
  void continue_drain();

  StackState& stack_;
  Worker& worker_;
  WorkerTallies tallies_;
  std::optional<IdleCloser> idle_closer_;  // On the first worker only.
  std::vector<DeviceInUse> devices_;
  /// Devices whose threads may still be freeing what a dropped DeviceContext held.
  std::vector<std::shared_ptr<Device>> retired_;
  std::unique_ptr<Timer> ticker_;
  std::unique_ptr<Timer> drain_timer_;
  Task on_drained_;
};

}  // namespace msgr::rdma
