#include "test/msgr/rdma_pools/PoolRig.h"

namespace msgr::test {

PoolRig::PoolRig(const std::string& options) : config(test_config(options)) {
  memory.add_worker(*worker);
  memory.plan(*device).error().check();
  memory.start_using(device);
  worker->start().check();
  standin::forget_slow_calls();
}

PoolRig::~PoolRig() {
  standin::release_calls();
  memory.stop_using(device);
  settle();
  worker->stop();
}

void PoolRig::settle() const {
  EXPECT_TRUE(eventually([this] { return !device->has_background_work(); }));
  on_worker([] {});
}

uint64_t slow_calls_on(std::string_view thread_name) {
  uint64_t count = 0;
  for (const standin::SlowCalls& calls : standin::slow_calls()) {
    count += calls.thread_name == thread_name ? calls.count : 0;
  }
  return count;
}

}  // namespace msgr::test
