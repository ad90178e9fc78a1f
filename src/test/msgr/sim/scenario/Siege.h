#pragma once

#include "test/msgr/sim/scenario/RpcTraffic.h"
#include "test/msgr/sim/scenario/World.h"

namespace msgr::sim {

/// Checks that a healthy pair always advances. Two nodes exchange messages while each of the others
/// is dead, frozen or greedy, and takes what it can of the pair's shared budgets.
/// Must outlive the run, as its sockets refer to it.
class Siege {
 public:
  Siege(World& world, RpcTraffic& rpc) : world_(world), rpc_(rpc) {}

  /// Begins on a healthy cluster, and leaves the others as they then are.
  void run();

 private:
  void turn_against(SimNode& rogue, SimNode& victim);
  void fill_send_queue(SimNode& victim, const ConnectionRef& connection);
  void open_silent_sockets(const SimNode& victim);
  Letter any_letter();

  bool exchange(SimNode& dialler, SimNode& daemon);
  /// Returns the connection on which the peer got the message, or null if it has not.
  ConnectionRef deliver(SimNode& from, const ConnectionRef& connection, const Letter& letter);
  bool wait_for(const std::function<bool()>& condition);

  World& world_;
  RpcTraffic& rpc_;
  Cluster& cluster_ = world_.cluster();
  Simulation& dice_ = cluster_.simulation;
  Network& network_ = cluster_.network;
  SimProcess stranger_{network_, 200, "stranger", 0, {}};
  bool huge_messages_ = false;
  TimePoint deadline_;
};

}  // namespace msgr::sim
