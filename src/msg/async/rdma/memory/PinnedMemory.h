#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "msg/Log.h"
#include "msg/async/Registration.h"
#include "msg/async/memory/BlockCache.h"
#include "msg/async/rdma/device/Device.h"
#include "msg/async/rdma/device/RdmaSettings.h"

namespace msgr::rdma {

/// The bytes that a stack has pinned. Its regions share ownership, since they may outlive it.
struct PinTotals {
  std::atomic<uint64_t> bytes = 0;
  std::atomic<uint64_t> on_demand_bytes = 0;
};

/// A registered memory region. It must be destroyed before its memory is freed.
class Region final : public Registration::Pin {
 public:
  Region(std::shared_ptr<Device> device, ibv_mr* region, std::shared_ptr<PinTotals> totals,
         bool on_demand);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() override;

  ibv_mr* get() const { return region_; }

 private:
  std::shared_ptr<Device> device_;
  ibv_mr* region_;
  std::shared_ptr<PinTotals> totals_;
  size_t bytes_;
  bool on_demand_;
};

/// Memory that one device can use.
struct Pinned {
  Buffer buffer;
  ibv_mr* region = nullptr;
};

/// All that one stack pins, kept within the options and the locked-memory limit. Thread-safe.
class PinnedMemory {
 public:
  PinnedMemory(Config config, size_t workers, Logger log);

  /// The first call that succeeds fixes the plan. It tests on `device` whether the limit applies.
  Result<MemoryPlan> plan(Device& device);

  Buffer allocate(size_t size) { return blocks_->allocate(size); }

  /// For the pools, whose sizes the plan has bounded.
  Result<std::unique_ptr<Region>> pin_pool(const std::shared_ptr<Device>& device,
                                           MutableBytes memory);
  /// For the application's own memory, which only the system's limit bounds.
  Error pin_for_user(const std::shared_ptr<Device>& device, Registration& registration);
  /// Null if the buffer has no Registration, or memory is short. The caller must then copy.
  ibv_mr* pin_on_demand(const std::shared_ptr<Device>& device, const Buffer& buffer);

  /// Keeps buffers that a failed device might still touch from being reused.
  void quarantine(std::vector<Buffer> buffers, size_t other_bytes);

  // A worker that has connections calls tick() about once a second, between these two.
  void start_ticking();
  void stop_ticking();
  void tick(TimePoint now);

  uint64_t pinned_bytes() const { return totals_->bytes; }
  uint64_t quarantined_bytes() const { return quarantined_bytes_; }

 private:
  Result<std::unique_ptr<Region>> pin(const std::shared_ptr<Device>& device, MutableBytes memory,
                                      bool on_demand);
  void warn_once(const std::string& text);

  const Config config_;
  const size_t workers_;
  const Logger log_;
  const std::shared_ptr<PinTotals> totals_ = std::make_shared<PinTotals>();
  const std::shared_ptr<BlockCache> blocks_ = std::make_shared<BlockCache>();
  std::atomic<uint64_t> bulk_limit_bytes_ = 0;
  std::atomic<uint64_t> quarantined_bytes_ = 0;
  std::atomic<size_t> refused_bytes_ = SIZE_MAX;  // No pin this large is tried until a tick.
  std::atomic<bool> warned_ = false;

  std::mutex mutex_;
  std::optional<MemoryPlan> plan_;
  std::vector<Buffer> quarantine_;
  unsigned ticking_workers_ = 0;
  TimePoint next_tick_{};
};

inline constexpr Duration kTickInterval = std::chrono::seconds(1);

/// Whole pages straight from the kernel, or an empty Buffer. If they are unmapped while a device
/// still has them pinned, the kernel gives them to nobody else, which malloc() cannot promise.
Buffer map_pages(size_t size, bool huge);

}  // namespace msgr::rdma
