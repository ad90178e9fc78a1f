#pragma once

#include "test/msgr/sim/scenario/World.h"

namespace msgr::sim {

/// Makes up calls, quorums and streams. A node that has no Rpc makes none. Must outlive the run, as
/// events that it has queued refer to it.
class RpcTraffic {
 public:
  explicit RpcTraffic(World& world) : world_(world) {}

  void calls(SimNode& node);
  void quorum(SimNode& node);
  void stream(SimNode& node);

  /// On a healthy cluster: every channel to a daemon works again, however old it is.
  void probe();
  /// Whether a call to a daemon gets its reply, or else the error that one of the two has no Rpc.
  bool round_trip(SimNode& from, SimNode& to);

 private:
  /// Null if the node cannot make calls now.
  RpcUser::Line* any_line(SimNode& node);
  CallPlan any_call();
  EndPlan any_end();
  Duration any_delay();
  void call(SimNode& node, RpcUser::Line& line, int followers);
  bool call_succeeds(SimNode& node, RpcUser::Line& line);
  bool stream_succeeds(SimNode& node, RpcUser::Line& line);

  World& world_;
  Cluster& cluster_ = world_.cluster();
  Simulation& dice_ = cluster_.simulation;
};

}  // namespace msgr::sim
