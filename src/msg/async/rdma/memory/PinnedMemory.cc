#include "msg/async/rdma/memory/PinnedMemory.h"

#include <fmt/core.h>
#include <sys/mman.h>

namespace msgr::rdma {
namespace {

// Pinning is slow, so more blocks may lie idle while there are connections to use them.
constexpr size_t kIdleBytesWithTicks = size_t{512} << 20U;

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

Buffer map_pages(size_t size, bool huge) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | (huge ? MAP_HUGETLB : 0), -1, 0);
  if (pages == MAP_FAILED) {
    return {};
  }
  return Buffer::wrap({static_cast<std::byte*>(pages), size},
                      [pages, size] { munmap(pages, size); });
}

Region::Region(std::shared_ptr<Device> device, ibv_mr* region, std::shared_ptr<PinTotals> totals,
               bool on_demand)
    : device_(std::move(device)),
      region_(region),
      totals_(std::move(totals)),
      bytes_(region->length),
      on_demand_(on_demand) {
  totals_->bytes += bytes_;
  totals_->on_demand_bytes += on_demand_ ? bytes_ : 0;
}

Region::~Region() {
  device_->deregister(region_);
  totals_->bytes -= bytes_;
  totals_->on_demand_bytes -= on_demand_ ? bytes_ : 0;
}

PinnedMemory::PinnedMemory(Config config, size_t workers, Logger log)
    : config_(std::move(config)), workers_(workers), log_(std::move(log)) {}

Result<MemoryPlan> PinnedMemory::plan(Device& device) {
  const std::lock_guard lock(mutex_);
  if (plan_) {
    return *plan_;
  }
  const MemoryPlan wanted = *MemoryPlan::make(config_, workers_, std::nullopt);
  const std::optional<uint64_t> limit = locked_memory_limit_bytes();
  Result<MemoryPlan> fitted = MemoryPlan::make(config_, workers_, limit);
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

Result<std::unique_ptr<Region>> PinnedMemory::pin(const std::shared_ptr<Device>& device,
                                                  MutableBytes memory, bool on_demand) {
  ibv_mr* region = device->register_memory(memory);
  int number = errno;
  if (region == nullptr && number == ENOMEM && totals_->on_demand_bytes > 0 && blocks_->clear()) {
    region = device->register_memory(memory);
    number = errno;
  }
  if (region == nullptr) {
    // A limit of 0 gives EPERM.
    return device->error(number == EPERM ? ENOMEM : number,
                         fmt::format("with {} bytes pinned, ibv_reg_mr of {} more",
                                     totals_->bytes.load(), memory.size()));
  }
  return std::make_unique<Region>(device, region, totals_, on_demand);
}

Result<std::unique_ptr<Region>> PinnedMemory::pin_pool(const std::shared_ptr<Device>& device,
                                                       MutableBytes memory) {
  Result<std::unique_ptr<Region>> region = pin(device, memory, false);
  if (region.error().code() == Errc::no_resources) {
    warn_once("an RDMA pool cannot grow: " + region.error().message());
  }
  return region;
}

Error PinnedMemory::pin_for_user(const std::shared_ptr<Device>& device,
                                 Registration& registration) {
  if (registration.find(device.get()) != nullptr) {
    return {};
  }
  Result<std::unique_ptr<Region>> region = pin(device, registration.range(), false);
  if (!region) {
    return region.error();
  }
  registration.add(device.get(), *std::move(region));
  return {};
}

ibv_mr* PinnedMemory::pin_on_demand(const std::shared_ptr<Device>& device, const Buffer& buffer) {
  Registration* registration = buffer.registration();
  if (registration == nullptr) {
    return nullptr;
  }
  if (Registration::Pin* known = registration->find(device.get())) {
    return static_cast<Region*>(known)->get();
  }
  const size_t size = registration->range().size();
  const auto fits = [&] { return totals_->on_demand_bytes + size <= bulk_limit_bytes_; };
  if (size >= refused_bytes_ || size > bulk_limit_bytes_) {
    return nullptr;
  }
  if (!fits() && !(blocks_->clear() && fits())) {
    return nullptr;
  }
  Result<std::unique_ptr<Region>> region = pin(device, registration->range(), true);
  if (!region) {
    refused_bytes_ = size;
    warn_once("bulk data is being copied: " + region.error().message());
    return nullptr;
  }
  return static_cast<Region*>(registration->add(device.get(), *std::move(region)))->get();
}

void PinnedMemory::quarantine(std::vector<Buffer> buffers, size_t other_bytes) {
  const std::lock_guard lock(mutex_);
  quarantined_bytes_ += other_bytes;
  for (Buffer& buffer : buffers) {
    quarantined_bytes_ += buffer.size();
    quarantine_.push_back(std::move(buffer));
  }
}

void PinnedMemory::start_ticking() {
  const std::lock_guard lock(mutex_);
  ++ticking_workers_;
  blocks_->set_idle_limit(kIdleBytesWithTicks);
  blocks_->set_aged_by_owner(true);
}

void PinnedMemory::stop_ticking() {
  const std::lock_guard lock(mutex_);
  if (--ticking_workers_ == 0) {
    blocks_->set_idle_limit(BlockCache::kDefaultIdleBytes);
    blocks_->set_aged_by_owner(false);
    blocks_->clear();
    refused_bytes_ = SIZE_MAX;
  }
}

void PinnedMemory::tick(TimePoint now) {
  {
    const std::lock_guard lock(mutex_);
    if (now < next_tick_) {
      return;
    }
    next_tick_ = now + kTickInterval * 9 / 10;
  }
  refused_bytes_ = SIZE_MAX;
  blocks_->age();
}

}  // namespace msgr::rdma
