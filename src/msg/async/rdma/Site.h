#pragma once

#include <list>
#include <memory>
#include <vector>

#include "msg/async/HandshakeLimit.h"
#include "msg/async/rdma/Link.h"

namespace msgr::rdma {

class Acceptance;

/// The stack's part on one worker: its lanes, which come and go with their connections, and the
/// accepted sockets that are still in their handshake. All but tallies() is for that worker only.
class Site {
 public:
  Site(StackState& stack, Worker& worker, const HandshakeLimit::Limits& limits);
  ~Site();

  StackState& stack() const { return stack_; }
  Worker& worker() const { return worker_; }
  WorkerTallies& tallies() { return tallies_; }

  Result<std::shared_ptr<Link>> create_link(const SocketAddress& local,
                                            std::optional<Fabric> fabric, bool client);
  /// Passes the socket on to `events` if its handshake succeeds.
  void accept(std::unique_ptr<ConnectedSocket> tcp, std::shared_ptr<AcceptEvents> events);

  /// As in NetworkStack.
  void drain(Task done);

 private:
  struct LaneEntry {
    std::shared_ptr<Lane> lane;
    bool was_unused = false;
  };

  Result<std::shared_ptr<Lane>> lane_for(const std::shared_ptr<Device>& device);
  void start_accepting(std::unique_ptr<ConnectedSocket> tcp, std::shared_ptr<AcceptEvents> events);
  void tick();
  void stop_ticking();
  void continue_drain();

  StackState& stack_;
  Worker& worker_;
  HandshakeLimit handshake_limit_;
  WorkerTallies tallies_;
  std::vector<LaneEntry> lanes_;
  std::list<Acceptance> acceptances_;
  std::unique_ptr<Timer> ticker_;
  std::unique_ptr<Timer> drain_timer_;
  Task on_drained_;
  bool draining_ = false;
};

}  // namespace msgr::rdma
