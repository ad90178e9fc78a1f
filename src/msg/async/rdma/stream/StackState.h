#pragma once

#include <atomic>

#include "msg/async/Stack.h"
#include "msg/async/rdma/device/DeviceList.h"
#include "msg/async/rdma/memory/PinnedMemory.h"
#include "msg/async/rdma/setup/PathHistory.h"

namespace msgr::rdma {

/// What the workers of one stack share. Every part is constant or thread-safe.
struct StackState {
  StackState(const StackContext& context, const RdmaSettings& options,
             std::shared_ptr<NetworkStack> tcp_stack, bool may_use_tcp)
      : settings(options),
        log(context.log),
        automatic(may_use_tcp),
        tcp(std::move(tcp_stack)),
        devices(options.filter),
        memory(context.config, context.workers.size(), context.log),
        paths(options.probe_interval, context.log) {}

  const RdmaSettings settings;
  const Logger log;
  /// `async+auto`, and not `async+rdma`.
  const bool automatic;
  const std::shared_ptr<NetworkStack> tcp;
  DeviceList devices;
  PinnedMemory memory;
  PathHistory paths;
};

/// Changed by one worker, and read by any thread.
class Tally {
 public:
  void add(uint64_t amount) { value_.store(get() + amount, std::memory_order_relaxed); }
  void subtract(uint64_t amount) { value_.store(get() - amount, std::memory_order_relaxed); }
  uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

struct WorkerTallies {
  Tally copied_bytes;
  Tally credit_stalls;
  Tally queue_pairs;
};

}  // namespace msgr::rdma
