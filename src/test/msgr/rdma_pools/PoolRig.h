#pragma once

#include "msg/async/rdma/device/DeviceList.h"
#include "msg/async/rdma/memory/PinnedMemory.h"
#include "test/msgr/rdma/Rig.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {

/// A worker that uses the stand-in's device, with no connection and no ticks.
class PoolRig {
 public:
  explicit PoolRig(const std::string& options = {});
  ~PoolRig();

  void on_worker(const std::function<void()>& task) const { run_on(*worker, task); }
  /// Waits until the device's thread has done, and the worker has its results.
  void settle() const;

  const Config config;
  const rdma::RdmaSettings settings = *rdma::RdmaSettings::read(config);
  const std::shared_ptr<ThreadWorker> worker = ThreadWorker::create();
  rdma::DeviceList devices{{}};
  const std::shared_ptr<rdma::Device> device = devices.usable_devices()->front();
  rdma::PinnedMemory memory{config, 1, Logger()};
};

/// The slow commands on the thread of that name, since standin::forget_slow_calls().
uint64_t slow_calls_on(std::string_view thread_name);
inline uint64_t slow_calls_on_workers() { return slow_calls_on("msgr-worker"); }

}  // namespace msgr::test
