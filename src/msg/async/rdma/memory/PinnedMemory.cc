#include "msg/async/rdma/memory/PinnedMemory.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "msg/async/rdma/memory/Pages.h"

namespace msgr::rdma {
namespace {

// Pinning is slow, so more blocks may lie idle while there are connections to use them.
constexpr size_t kIdleBytesWithTicks = size_t{512} << 20U;
/// The most that is pinned ahead of need for one size of block.
constexpr size_t kMaxStockBytes = size_t{16} << 20U;
/// Smaller blocks often hold what is sent by copying. They are pinned only once that proves wrong.
constexpr size_t kMinEagerBytes = size_t{16} << 10U;

/// CAP_IPC_LOCK lifts the limit, but not from within a user namespace, so only trying tells. The
/// kernel refuses before it pins anything. A large limit is taken at its word.
bool limit_binds(Device& device, uint64_t limit_bytes) {
  if (limit_bytes > (uint64_t{64} << 20U)) {
    return true;
  }
  const Buffer memory = map_pages(limit_bytes + kPageBytes, false);
  ibv_mr* region = memory.empty() ? nullptr : device.register_memory(memory.bytes());
  if (region != nullptr) {
    device.deregister(region);
  }
  return region == nullptr;
}

}  // namespace

PinnedMemory::PinnedMemory(Config config, size_t workers, Logger log)
    : config_(std::move(config)), worker_count_(workers), log_(std::move(log)) {}

bool PinnedMemory::add_worker(Worker& worker) {
  workers_.push_back(&worker);
  return workers_.size() == 1;
}

Worker* PinnedMemory::current_worker() const {
  const auto found = std::ranges::find_if(workers_, &Worker::is_current);
  return found != workers_.end() ? *found : nullptr;
}

Result<MemoryPlan> PinnedMemory::plan(Device& device) {
  const std::lock_guard lock(mutex_);
  if (plan_) {
    return *plan_;
  }
  const MemoryPlan wanted = *MemoryPlan::make(config_, worker_count_, std::nullopt);
  const std::optional<uint64_t> limit = locked_memory_limit_bytes();
  Result<MemoryPlan> fitted = MemoryPlan::make(config_, worker_count_, limit);
  if ((fitted && *fitted == wanted) || !limit_binds(device, *limit)) {
    plan_ = wanted;
  } else if (fitted) {
    plan_ = *fitted;
    warn_once(fmt::format(
        "the locked-memory limit is {} bytes, so the RDMA pools shrink to {} receive and {} send "
        "buffers a worker and {} bytes for bulk data; for more connections and less copying, {}",
        *limit, plan_->receive_buffers, plan_->send_buffers, plan_->bulk_bytes,
        kRaiseLockedMemory));
  } else {
    return fitted;
  }
  bulk_limit_bytes_ = plan_->bulk_bytes;
  return *plan_;
}

void PinnedMemory::warn_once(const std::string& text) {
  if (!warned_.exchange(true)) {
    log_.write(LogLevel::warning, text);
  }
}

/// Returns whether that, or the wait for another thread that was at it, unpinned anything.
bool PinnedMemory::free_idle_blocks() {
  std::unique_lock lock(freeing_mutex_, std::try_to_lock);
  const bool waited = !lock;
  if (waited) {
    lock.lock();
  }
  return blocks_->clear() || waited;
}

Result<std::unique_ptr<Region>> PinnedMemory::pin(const std::shared_ptr<Device>& device,
                                                  MutableBytes memory, Region::Use use) {
  Result<std::unique_ptr<Region>> region = Region::create(device, memory, use, totals_);
  if (region.error().code() == Errc::no_resources && totals_->on_demand_bytes > 0 &&
      free_idle_blocks()) {
    return Region::create(device, memory, use, totals_);
  }
  return region;
}

Result<std::unique_ptr<Region>> PinnedMemory::pin_pool(const std::shared_ptr<Device>& device,
                                                       MutableBytes memory) {
  return pin(device, memory, Region::Use::pool);
}

void PinnedMemory::report_pool_shortage(const Error& error) {
  if (error.code() == Errc::no_resources && !warned_) {
    warn_once("an RDMA pool cannot grow: " + error.message());
  }
}

Error PinnedMemory::pin_for_user(const std::shared_ptr<Device>& device,
                                 Registration& registration) {
  RangeRegions& regions = RangeRegions::of(registration, totals_);
  regions.set_requested();
  Error error;
  regions.find_or_create(*device, [&] {
    Result<std::unique_ptr<Region>> region =
        pin(device, registration.range(), Region::Use::application);
    error = region.error();
    return region ? *std::move(region) : nullptr;
  });
  return error;
}

ibv_mr* PinnedMemory::pin_on_demand(const std::shared_ptr<Device>& device, const Buffer& buffer) {
  Registration* registration = buffer.registration();
  if (registration == nullptr) {
    return nullptr;
  }
  RangeRegions& regions = RangeRegions::of(*registration, totals_);
  bool demanded = false;
  ibv_mr* region = regions.find_or_create(*device, [&] {
    demanded = !regions.is_requested();
    return pin_within_limit(device, registration->range(),
                            demanded ? Region::Use::on_demand : Region::Use::application);
  });
  if (demanded && region != nullptr) {
    note_demand(device, registration->range().size());
  }
  return region;
}

std::unique_ptr<Region> PinnedMemory::pin_within_limit(const std::shared_ptr<Device>& device,
                                                       MutableBytes memory, Region::Use use) {
  const size_t size = memory.size();
  const auto fits = [&] { return totals_->on_demand_bytes + size <= bulk_limit_bytes_; };
  if (size >= refused_bytes_) {
    return nullptr;
  }
  if (use == Region::Use::on_demand && !fits()) {
    if (size <= bulk_limit_bytes_) {
      free_idle_blocks();
    }
    if (!fits()) {
      return nullptr;
    }
  }
  Result<std::unique_ptr<Region>> region = pin(device, memory, use);
  if (!region) {
    refused_bytes_ = size;
    warn_once("bulk data is being copied: " + region.error().message());
    return nullptr;
  }
  return *std::move(region);
}

Buffer PinnedMemory::allocate(size_t size) {
  std::optional<BlockCache::Stock> stock;
  Buffer block = blocks_->allocate(size, using_process_ != 0 ? &stock : nullptr);
  if (stock && using_process_ == getpid()) {
    on_rising_demand(block, *stock);
  }
  return block;
}

void PinnedMemory::note_demand(const std::shared_ptr<Device>& device, size_t capacity) {
  const std::lock_guard lock(mutex_);
  if (capacity == BlockCache::capacity_for(capacity) &&
      std::ranges::find(in_use_, device) != in_use_.end()) {
    demanded_[capacity] = device;
  }
}

void PinnedMemory::on_rising_demand(const Buffer& block, BlockCache::Stock stock) {
  const size_t capacity = block.registration()->range().size();
  std::unique_lock lock(mutex_);
  if (in_use_.empty()) {
    return;
  }
  const auto demand = demanded_.find(capacity);
  const bool demanded = demand != demanded_.end();
  const std::shared_ptr<Device> device = demanded ? demand->second : in_use_.back();
  if (current_worker() == nullptr) {
    lock.unlock();
    if (demanded || capacity >= kMinEagerBytes) {
      pin_ahead(device, block);
    }
    return;
  }
  const size_t wanted = std::min(stock.lent, kMaxStockBytes / capacity);
  if (demanded && stock.idle * 2 < wanted && !restocking_.exchange(true)) {
    device->run_in_background([this, device, capacity, blocks = wanted - stock.idle] {
      restock(device, capacity, blocks);
    });
  }
}

void PinnedMemory::restock(const std::shared_ptr<Device>& device, size_t capacity, size_t blocks) {
  const auto prepare = [&](const Buffer& block) { return pin_ahead(device, block); };
  try {
    for (size_t made = 0; made < blocks && blocks_->add_idle(capacity, prepare); ++made) {
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): nobody needs them yet.
  }
  restocking_ = false;
}

/// A guess gets only the first quarter of the limit, evicts nothing, and fails silently.
bool PinnedMemory::pin_ahead(const std::shared_ptr<Device>& device, const Buffer& block) {
  Registration& registration = *block.registration();
  const MutableBytes memory = registration.range();
  const auto create = [&]() -> std::unique_ptr<Region> {
    if (memory.size() >= refused_bytes_ ||
        totals_->on_demand_bytes + memory.size() > bulk_limit_bytes_ / 4) {
      return nullptr;
    }
    Result<std::unique_ptr<Region>> region =
        Region::create(device, memory, Region::Use::on_demand, totals_);
    return region ? *std::move(region) : nullptr;
  };
  return RangeRegions::of(registration, totals_).find_or_create(*device, create) != nullptr;
}

void PinnedMemory::quarantine(std::vector<Buffer> buffers, size_t other_bytes) {
  const std::lock_guard lock(mutex_);
  quarantined_bytes_ += other_bytes;
  for (Buffer& buffer : buffers) {
    quarantined_bytes_ += buffer.size();
    quarantine_.push_back(std::move(buffer));
  }
}

void PinnedMemory::start_using(std::shared_ptr<Device> device) {
  const std::lock_guard lock(mutex_);
  in_use_.push_back(std::move(device));
  using_process_ = getpid();
  blocks_->set_idle_limit(kIdleBytesWithTicks);
  blocks_->set_aged_by_owner(true);
}

void PinnedMemory::stop_using(const std::shared_ptr<Device>& device) {
  const std::lock_guard lock(mutex_);
  in_use_.erase(std::ranges::find(in_use_, device));
  if (std::ranges::find(in_use_, device) == in_use_.end()) {
    std::erase_if(demanded_, [&](const auto& demand) { return demand.second == device; });
  }
  if (in_use_.empty()) {
    using_process_ = 0;
    refused_bytes_ = SIZE_MAX;
    blocks_->set_idle_limit(BlockCache::kDefaultIdleBytes);
    blocks_->set_aged_by_owner(false);
    device->run_in_background([this] { free_idle_blocks(); });
  }
}

void PinnedMemory::tick(TimePoint now) {
  const std::lock_guard lock(mutex_);
  if (now < next_tick_) {
    return;
  }
  next_tick_ = now + kTickInterval * 9 / 10;
  refused_bytes_ = SIZE_MAX;
  if (!in_use_.empty() && blocks_->has_idle()) {
    in_use_.front()->run_in_background([this] {
      const std::lock_guard freeing(freeing_mutex_);
      blocks_->age();
    });
  }
}

}  // namespace msgr::rdma
