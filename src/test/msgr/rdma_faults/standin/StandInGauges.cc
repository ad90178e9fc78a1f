#include <sys/resource.h>

#include "test/msgr/rdma_faults/Gauges.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test::gauges {

uint64_t queue_pairs() { return standin::counters().live.qps; }

uint64_t pinned_bytes() {
  const standin::Counters now = standin::counters();
  return now.pinned_bytes + now.queue_bytes;
}

uint64_t objects() {
  const standin::LiveObjects live = standin::counters().live;
  return live.device_lists + live.contexts + live.pds + live.mrs + live.windows + live.channels +
         live.cqs + live.srqs + live.qps;
}

uint64_t receiver_not_ready_events() { return standin::counters().rnr_events; }

void enforce_locked_memory_limit(bool enforce) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  standin::set_behaviour({.locked_memory_limit_bytes = enforce ? limit.rlim_cur : RLIM_INFINITY});
}

int churn_cycles() { return 10'000; }

}  // namespace msgr::test::gauges
