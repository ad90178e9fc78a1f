#include "test/msgr/rdma_faults/RdmaTest.h"

namespace msgr::test {
namespace {

using RdmaPathProbe = RdmaTest;

// Requests that asked for no completion are followed by an empty WRITE with no key, within 1.9 s.
TEST_F(RdmaPathProbe, ThePeersDeviceAcceptsIt) {
  Pair pair(lossy_server(), lossy_client());
  for (int round = 0; round < 3; ++round) {
    pair.client.round_trip(pair.dialled);
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(2200));
  pair.client.round_trip(pair.dialled);
  EXPECT_EQ(pair.dialled->stats().counters.faults, 0U);
}

}  // namespace
}  // namespace msgr::test
