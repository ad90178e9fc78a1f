#pragma once

#include "test/msgr/sim/cluster/SimNode.h"

namespace msgr::sim {

/// One run: a clock, a network, an oracle and the nodes.
class Cluster {
 public:
  explicit Cluster(uint64_t seed, bool tracing = false) : simulation(seed, tracing) {}
  ~Cluster() { finish(); }

  SimNode& add(NodeSpec spec = {});
  size_t size() const { return latest_.size(); }
  /// The latest life of that node.
  SimNode& operator[](NodeId id) { return *latest_.at(id); }
  /// Starts the next life of a node that was killed or has stopped.
  SimNode& revive(NodeId id);

  /// Runs until the oracle is owed nothing. If that takes longer than `patience`, the run fails.
  void settle(Duration patience = 5min);
  /// Takes every node down and checks for leaks. Returns the run's first failure, or nothing.
  std::string finish();

  Simulation simulation;
  Network network{simulation};
  Oracle oracle{network};

 private:
  std::deque<SimNode> lives_;
  std::vector<SimNode*> latest_;
  bool finished_ = false;
};

}  // namespace msgr::sim
