#pragma once

#include <atomic>
#include <map>

#include "msg/async/Stack.h"
#include "msg/async/rdma/device/DeviceList.h"
#include "msg/async/rdma/memory/PinnedMemory.h"

namespace msgr::rdma {

/// What the workers of one stack share. Every part is constant or thread-safe.
struct StackState {
  StackState(const StackContext& context, const RdmaSettings& options)
      : settings(options),
        log(context.log),
        devices(options.filter, context.log),
        memory(context.config, context.workers.size(), context.log) {
    for (const std::shared_ptr<Worker>& worker : context.workers) {
      worker_indexes.emplace(worker.get(), worker_indexes.size());
    }
  }

  const RdmaSettings settings;
  const Logger log;
  DeviceList devices;
  PinnedMemory memory;
  std::map<const Worker*, size_t> worker_indexes;
  std::atomic<size_t> bulk_queue_pairs = 0;
  std::atomic<size_t> read_ahead_bytes = 0;
  std::atomic<bool> warned_of_plain_bulk = false;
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
