#pragma once

// What must happen in the end.

#include <string>

#include "test/msgr/sim/network/Simulation.h"
#include "test/msgr/sim/oracle/Ledger.h"

namespace msgr::sim {

/// A server cannot fetch a client that has gone.
bool stranded(const Ledger& ledger, const Handle& handle);
/// The first thing that the messengers still owe; empty if there is none. On a healthy network,
/// with no delivery paused, that must come about.
std::string first_debt(const Ledger& ledger);
/// After every messenger has been destroyed and every handle let go.
void final_audit(const Ledger& ledger, Simulation& simulation);

}  // namespace msgr::sim
