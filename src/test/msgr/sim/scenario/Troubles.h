#pragma once

#include "test/msgr/sim/scenario/RpcTraffic.h"
#include "test/msgr/sim/scenario/World.h"

namespace msgr::sim {

/// Traffic and faults in a random order. Each seed allows its own few kinds of fault. With all of
/// them at once, the drastic ones would hide the subtle ones, and excuse what those did.
/// Must outlive the run, as events that it has queued refer to it.
class Troubles {
 public:
  Troubles(World& world, RpcTraffic& rpc) : world_(world), rpc_(rpc) {}

  void run();
  /// Ends every trouble, whoever began it, and restarts the nodes that are down.
  void heal();

 private:
  using Action = void (Troubles::*)(SimNode&);

  void aim_at_handshakes();
  std::vector<Action> choose_actions();
  SocketEnd* any_endpoint(SimNode& node);
  void later(Task remedy);
  void revive_later(SimNode& node);

  void dial_and_send(SimNode& node);
  void dial_both_ways(SimNode& node);
  void send(SimNode& node);
  void send_from_worker(SimNode& node);
  void withdraw(SimNode& node);
  void calls(SimNode& node) { rpc_.calls(node); }
  void quorum(SimNode& node) { rpc_.quorum(node); }
  void stream(SimNode& node) { rpc_.stream(node); }
  void act_in_callback(SimNode& node);
  void keepalive(SimNode& node);
  void cut(SimNode& node);
  void cut_one_end(SimNode& node);
  void cut_and_race(SimNode& node);
  void stall(SimNode& node);
  void partition(SimNode& node);
  void slow_down(SimNode& node);
  void freeze(SimNode& node);
  void crash(SimNode& node);
  void ask_and_crash(SimNode& node);
  void restart(SimNode& node);
  void mark_down(SimNode& node);
  void close_gently(SimNode& node);
  void pause(SimNode& node);
  void hold(SimNode& node);

  World& world_;
  RpcTraffic& rpc_;
  Cluster& cluster_ = world_.cluster();
  Simulation& dice_ = cluster_.simulation;
  Network& network_ = cluster_.network;
  bool healed_ = false;
};

}  // namespace msgr::sim
