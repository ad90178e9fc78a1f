#include "test/msgr/sim/cluster/Cluster.h"

#include <algorithm>
#include <utility>

#include "test/msgr/sim/oracle/Debts.h"

namespace msgr::sim {

SimNode& Cluster::add(NodeSpec spec) {
  return *latest_.emplace_back(&lives_.emplace_back(network, oracle, size(), 0, std::move(spec)));
}

SimNode& Cluster::revive(NodeId id) {
  const auto life = static_cast<size_t>(std::ranges::count(lives_, id, &SimNode::id));
  latest_[id] = &lives_.emplace_back(network, oracle, id, life, latest_.at(id)->spec());
  return *latest_[id];
}

void Cluster::settle(Duration patience) {
  const TimePoint deadline = simulation.now() + patience;
  for (Duration pause = 1ms; simulation.failure().empty(); pause += pause / 2) {
    simulation.run_for(std::min(pause, deadline - simulation.now()));
    std::string debt = first_debt(oracle.ledger());
    debt = debt.empty() ? oracle.calls().first_debt() : debt;
    debt = debt.empty() ? oracle.streams().first_debt() : debt;
    if (debt.empty()) {
      return;
    }
    if (simulation.now() >= deadline) {
      simulation.fail("{}", debt);
    }
  }
}

std::string Cluster::finish() {
  if (!std::exchange(finished_, true)) {
    for (SimNode& node : lives_) {
      node.shutdown();
    }
    for (SimNode& node : lives_) {
      // The stack drains after the messenger is destroyed.
      if (!simulation.run_until([&] { return node.reap() && node.process().idle(); }, 1s)) {
        simulation.fail("stuck: {} does not stop", node.process().name());
      }
    }
    oracle.calls().final_audit();
    oracle.streams().final_audit();
    final_audit(oracle.ledger(), simulation);
  }
  return simulation.failure();
}

}  // namespace msgr::sim
