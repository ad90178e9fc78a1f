#pragma once

#include "test/msgr/sim/network/Network.h"
#include "test/msgr/sim/oracle/Ledger.h"

namespace msgr::sim {

/// Follows each connection from state to state, and has the reason for each end checked against
/// what was so at that moment. The reset callback may come much later.
class StateWatcher {
 public:
  StateWatcher(Network& network, const Ledger& ledger)
      : network_(network), simulation_(network.simulation()), ledger_(ledger) {}

  /// After each task of the life's workers: notes its connections' states, and judges each change.
  void observe(Life& life);
  void became_ready(Handle& handle);

 private:
  void check_change(Handle& handle, const Connection& connection);
  void check_crowding(Life& life);
  bool may_have_made_way(Handle& handle, const Error& reason) const;
  Scene scene_of(const Handle& handle) const;

  Network& network_;
  Simulation& simulation_;
  const Ledger& ledger_;
};

}  // namespace msgr::sim
