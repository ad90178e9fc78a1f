// What the simulator finds is true of real workers only if its own keep the same contract.

#include <gtest/gtest.h>

#include "test/msgr/sim/network/SimWorker.h"
#include "test/msgr/worker/contract/WorkerSubject.h"

namespace msgr::test {

std::vector<WorkerSubject> worker_contract_subjects() {
  const auto start = [] {
    using std::chrono::microseconds;
    const auto simulation = std::make_shared<sim::Simulation>(1);
    return RunningWorker{
        .worker = std::make_shared<sim::SimWorker>(*simulation, "subject", microseconds(100)),
        .stop = [simulation] { EXPECT_EQ(simulation->failure(), ""); },
        .drive = [simulation] { simulation->run_for(microseconds(100)); }};
  };
  return {{"simulated", start}};
}

}  // namespace msgr::test
