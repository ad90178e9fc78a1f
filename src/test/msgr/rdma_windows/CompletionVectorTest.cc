#include <set>

#include "test/msgr/rdma/Rig.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

TEST(CompletionVectors, EachWorkerHasItsOwn) {
  Host server;
  Host client({.workers = 4});
  Listener& listener = server.serve();
  std::set<int> vectors;
  for (size_t worker = 0; worker < 4; ++worker) {
    // With the worker's context they use four serial numbers, and the device has four vectors.
    for (int count = 0; count < 3; ++count) {
      link_up(client, listener, worker);
    }
  }

  for (const standin::CqInfo& queue : standin::completion_queues()) {
    vectors.insert(queue.completion_vector);
  }
  EXPECT_EQ(vectors.size(), 4);
}

}  // namespace
}  // namespace msgr::test
