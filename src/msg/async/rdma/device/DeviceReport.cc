#include <fmt/core.h>

#include "msg/async/rdma/device/DeviceList.h"

namespace msgr {

DeviceReport list_devices() {
  DeviceReport report = rdma::DeviceList({}).report();
  report.locked_memory_limit_bytes = rdma::locked_memory_limit_bytes();

  const Config defaults;
  const size_t workers = defaults.get_uint("ms_async_op_threads");
  const auto wanted = rdma::MemoryPlan::make(defaults, workers, std::nullopt);
  const auto allowed = rdma::MemoryPlan::make(defaults, workers, report.locked_memory_limit_bytes);
  if (!allowed || *allowed != *wanted) {
    report.locked_memory_problem = {
        fmt::format("the default pools can grow to {} MiB; unless the process has CAP_IPC_LOCK, "
                    "the limit {}",
                    wanted->total_bytes(defaults, workers) >> 20U,
                    allowed ? "means fewer connections and more copying" : "rules out RDMA"),
        std::string(rdma::kRaiseLockedMemory)};
  }
  return report;
}

}  // namespace msgr
