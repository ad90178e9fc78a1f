#pragma once

#include "test/msgr/sim/Node.h"

namespace msgr::sim {

/// One run: a clock, a network, an oracle and the nodes.
class Cluster {
 public:
  explicit Cluster(uint64_t seed, bool tracing = false) : simulation(seed, tracing) {}
  ~Cluster() { finish(); }

  Node& add(NodeSpec spec = {});
  size_t size() const { return latest_.size(); }
  /// The latest life of that node.
  Node& operator[](NodeId id) { return *latest_.at(id); }
  /// Starts the next life of a node that was killed or has stopped.
  Node& revive(NodeId id);

  /// Runs until the oracle is owed nothing. If that takes longer than `patience`, the run fails.
  void settle(Duration patience = 5min);
  /// Takes every node down and checks for leaks. Returns the run's first failure, or nothing.
  std::string finish();

  Simulation simulation;
  Network network{simulation};
  Oracle oracle{network};

 private:
  std::deque<Node> lives_;
  std::vector<Node*> latest_;
  bool finished_ = false;
};

}  // namespace msgr::sim
