#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "msg/async/Registration.h"
#include "msg/async/rdma/device/Device.h"

namespace msgr::rdma {

/// The bytes that a stack has pinned. Its regions share ownership, since they may outlive it.
struct PinTotals {
  std::atomic<uint64_t> bytes = 0;
  std::atomic<uint64_t> on_demand_bytes = 0;
};

/// A registered memory region. It must be destroyed before its memory is freed. If the device is
/// closed first, the memory is no longer pinned or counted.
class Region {
 public:
  enum class Use { pool, on_demand, application };

  static Result<std::unique_ptr<Region>> create(std::shared_ptr<Device> device, MutableBytes memory,
                                                Use use, const std::shared_ptr<PinTotals>& totals);
  Region(std::shared_ptr<Device> device, ibv_mr* region)
      : device_(std::move(device)), region_(region) {}
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { device_->deregister(region_); }

  const Device& device() const { return *device_; }
  ibv_mr* get() const { return region_; }

 private:
  const std::shared_ptr<Device> device_;
  ibv_mr* const region_;
};

/// One stack's regions for one Registration: at most one for each open device. Thread-safe.
class RangeRegions final : public Registration::Pin {
 public:
  /// `totals` stands for the stack, since a device's address changes when it is opened again.
  static RangeRegions& of(Registration& registration, const std::shared_ptr<PinTotals>& totals);
  explicit RangeRegions(std::shared_ptr<PinTotals> totals) : totals_(std::move(totals)) {}

  /// The region on `device`. If there is none it calls `create()`, which may return null. A caller
  /// that finds a pin under way waits for it, which is no slower than making another.
  template <typename Create>
  ibv_mr* find_or_create(const Device& device, Create create) {
    if (first_device_.load(std::memory_order_acquire) == &device) {
      return first_region_.load(std::memory_order_relaxed);
    }
    const std::lock_guard lock(mutex_);
    ibv_mr* known = find(device);
    return known != nullptr ? known : add(create());
  }

  /// Whether the application has asked for the pin, so that no option bounds it on any device.
  bool is_requested() const { return requested_; }
  void set_requested() { requested_ = true; }

 private:
  ibv_mr* find(const Device& device) const;
  ibv_mr* add(std::unique_ptr<Region> region);

  const std::shared_ptr<PinTotals> totals_;
  std::atomic<bool> requested_ = false;
  // A copy of the first region, for use without the lock. It changes once its device is closed.
  std::atomic<const Device*> first_device_ = nullptr;
  std::atomic<ibv_mr*> first_region_ = nullptr;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Region>> regions_;
};

}  // namespace msgr::rdma
