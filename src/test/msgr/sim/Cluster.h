#pragma once

#include "test/msgr/sim/Node.h"

namespace msgr::sim {

/// One run: a clock, a network, an oracle and the nodes, each on a host of its own.
class Cluster {
 public:
  explicit Cluster(uint64_t seed, bool tracing = false) : simulation(seed, tracing) {}
  ~Cluster() { finish(); }

  Node& add(NodeSpec spec = {});
  size_t size() const { return latest_.size(); }
  /// The latest life on that host.
  Node& operator[](Host host) { return *latest_.at(host); }
  /// Starts the next life on the host of a node that was killed or has stopped.
  Node& revive(Host host);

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
