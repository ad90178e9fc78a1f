#pragma once

#include <sys/types.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "msg/Log.h"
#include "msg/async/Worker.h"
#include "msg/async/memory/BlockCache.h"
#include "msg/async/rdma/device/RdmaSettings.h"
#include "msg/async/rdma/memory/Region.h"

namespace msgr::rdma {

/// Memory that one device can use.
struct Pinned {
  Buffer buffer;
  ibv_mr* region = nullptr;
};

/// All that one stack pins, kept within the options and the locked-memory limit. Thread-safe.
class PinnedMemory {
 public:
  PinnedMemory(Config config, size_t workers, Logger log);

  /// Call it for each of the stack's workers, before anything else. Returns true for the first.
  bool add_worker(Worker& worker);
  /// Null if the caller is not on one of them. Only while they run.
  Worker* current_worker() const;

  /// The first call that succeeds fixes the plan. It tests on `device` whether the limit applies.
  Result<MemoryPlan> plan(Device& device);

  /// While a device is in use, a new block is pinned at once, unless the caller is a worker. As
  /// demand for a size rises, the device's thread pins the next blocks before they are asked for.
  Buffer allocate(size_t size);
  /// For a caller that takes blocks up to a cap of its own, all at once. Blocks pinned ahead would
  /// come too late for it, and exceed the cap.
  Buffer allocate_without_stock(size_t size) { return blocks_->allocate(size); }

  /// For the pools, whose sizes the plan has bounded.
  Result<std::unique_ptr<Region>> pin_pool(const std::shared_ptr<Device>& device,
                                           MutableBytes memory);
  /// Warns, once, that a pool could not have the slots that it needed.
  void report_pool_shortage(const Error& error);
  /// Whether the log already says that pinned memory is short.
  bool has_warned() const { return warned_; }
  /// For the application's own memory, which only the system's limit bounds, now and whenever it
  /// is pinned again.
  Error pin_for_user(const std::shared_ptr<Device>& device, Registration& registration);
  /// Null if the buffer has no Registration, or memory is short. The caller must then copy.
  ibv_mr* pin_on_demand(const std::shared_ptr<Device>& device, const Buffer& buffer);

  /// Keeps buffers that a failed device might still touch from being reused.
  void quarantine(std::vector<Buffer> buffers, size_t other_bytes);

  // A worker that uses a device calls tick() about once a second, between these two. Afterwards it
  // keeps this object alive until the device has no background work.
  void start_using(std::shared_ptr<Device> device);
  void stop_using(const std::shared_ptr<Device>& device);
  void tick(TimePoint now);

  uint64_t pinned_bytes() const { return totals_->bytes; }
  uint64_t quarantined_bytes() const { return quarantined_bytes_; }

 private:
  Result<std::unique_ptr<Region>> pin(const std::shared_ptr<Device>& device, MutableBytes memory,
                                      Region::Use use);
  std::unique_ptr<Region> pin_within_limit(const std::shared_ptr<Device>& device,
                                           MutableBytes memory, Region::Use use);
  bool pin_ahead(const std::shared_ptr<Device>& device, const Buffer& block);
  void note_demand(const std::shared_ptr<Device>& device, size_t capacity);
  void on_rising_demand(const Buffer& block, BlockCache::Stock stock);
  void restock(const std::shared_ptr<Device>& device, size_t capacity, size_t blocks);
  bool free_idle_blocks();
  void warn_once(const std::string& text);

  const Config config_;
  const size_t worker_count_;
  const Logger log_;
  std::vector<Worker*> workers_;
  const std::shared_ptr<PinTotals> totals_ = std::make_shared<PinTotals>();
  const std::shared_ptr<BlockCache> blocks_ = std::make_shared<BlockCache>();
  std::atomic<uint64_t> bulk_limit_bytes_ = 0;
  std::atomic<uint64_t> quarantined_bytes_ = 0;
  std::atomic<size_t> refused_bytes_ = SIZE_MAX;  // No pin this large is tried until a tick.
  std::atomic<bool> warned_ = false;
  std::atomic<pid_t> using_process_ = 0;  // 0 while no device is in use.
  std::atomic<bool> restocking_ = false;
  std::mutex freeing_mutex_;  // Held while idle blocks are unpinned.

  std::mutex mutex_;
  std::optional<MemoryPlan> plan_;
  std::vector<Buffer> quarantine_;
  std::vector<std::shared_ptr<Device>> in_use_;  // Once for each user.
  /// The sizes of block that traffic has had to pin, and on which of the devices in use.
  std::map<size_t, std::shared_ptr<Device>> demanded_;
  TimePoint next_tick_{};
};

inline constexpr Duration kTickInterval = std::chrono::seconds(1);

}  // namespace msgr::rdma
