#pragma once

#include "test/msgr/sim/World.h"

namespace msgr::sim {

/// Traffic and faults in a random order. Each seed allows its own few kinds of fault. With all of
/// them at once, the drastic ones would hide the subtle ones, and excuse what those did.
/// Must outlive the run, as events that it has queued refer to it.
class Troubles {
 public:
  explicit Troubles(World& world) : world_(world) {}

  void run();
  /// Ends every trouble, whoever began it, and restarts the nodes that are down.
  void heal();

 private:
  using Action = void (Troubles::*)(Node&);

  void aim_at_handshakes();
  std::vector<Action> choose_actions();
  Endpoint* any_endpoint(Node& node);
  void later(Task remedy);
  void revive_later(Node& node);

  void dial_and_send(Node& node);
  void dial_both_ways(Node& node);
  void send(Node& node);
  void send_from_worker(Node& node);
  void act_in_callback(Node& node);
  void keepalive(Node& node);
  void cut(Node& node);
  void cut_one_end(Node& node);
  void cut_and_race(Node& node);
  void stall(Node& node);
  void partition(Node& node);
  void slow_down(Node& node);
  void freeze(Node& node);
  void crash(Node& node);
  void ask_and_crash(Node& node);
  void restart(Node& node);
  void mark_down(Node& node);
  void close_gently(Node& node);
  void pause(Node& node);
  void hold(Node& node);

  World& world_;
  Cluster& cluster_ = world_.cluster();
  Simulation& dice_ = cluster_.simulation;
  Network& network_ = cluster_.network;
  bool healed_ = false;
};

}  // namespace msgr::sim
