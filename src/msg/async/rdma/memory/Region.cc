#include "msg/async/rdma/memory/Region.h"

#include <fmt/core.h>

namespace msgr::rdma {
namespace {

/// Counts the bytes until the result is destroyed.
std::shared_ptr<void> count(const std::shared_ptr<PinTotals>& totals, size_t bytes,
                            Region::Use use) {
  const size_t on_demand_bytes = use == Region::Use::on_demand ? bytes : 0;
  totals->bytes += bytes;
  totals->on_demand_bytes += on_demand_bytes;
  return {nullptr, [totals, bytes, on_demand_bytes](void* /*none*/) {
            totals->bytes -= bytes;
            totals->on_demand_bytes -= on_demand_bytes;
          }};
}

}  // namespace

Result<std::unique_ptr<Region>> Region::create(std::shared_ptr<Device> device, MutableBytes memory,
                                               Use use, const std::shared_ptr<PinTotals>& totals) {
  // A pool's slot is filled by one request, and read after its completion, which never overtakes
  // the data. Other memory may be exposed, and two puts to the same bytes must land in order.
  const auto ordering = use == Use::pool ? Device::Ordering::relaxed : Device::Ordering::strict;
  const std::shared_ptr<void> counted = count(totals, memory.size(), use);
  ibv_mr* region = device->register_memory(memory, ordering, counted);
  if (region == nullptr) {
    const int number = errno == EPERM ? ENOMEM : errno;  // A limit of 0 gives EPERM.
    return device->error(number, fmt::format("with {} bytes pinned, ibv_reg_mr of {} more",
                                             totals->bytes - memory.size(), memory.size()));
  }
  return std::make_unique<Region>(std::move(device), region);
}

RangeRegions& RangeRegions::of(Registration& registration,
                               const std::shared_ptr<PinTotals>& totals) {
  Registration::Pin* pin = registration.find(totals.get());
  if (pin == nullptr) {
    pin = registration.add(totals.get(), std::make_unique<RangeRegions>(totals));
  }
  return static_cast<RangeRegions&>(*pin);
}

ibv_mr* RangeRegions::find(const Device& device) const {
  for (const std::unique_ptr<Region>& region : regions_) {
    if (&region->device() == &device) {
      return region->get();
    }
  }
  return nullptr;
}

ibv_mr* RangeRegions::add(std::unique_ptr<Region> region) {
  if (!region) {
    return nullptr;
  }
  if (regions_.empty() || regions_.front()->device().is_closed()) {
    first_device_ = nullptr;
    first_region_ = region->get();
    first_device_ = &region->device();
    std::erase_if(regions_, [](const auto& known) { return known->device().is_closed(); });
    return (*regions_.insert(regions_.begin(), std::move(region)))->get();
  }
  regions_.erase(std::remove_if(regions_.begin() + 1, regions_.end(),
                                [](const auto& known) { return known->device().is_closed(); }),
                 regions_.end());
  return regions_.emplace_back(std::move(region))->get();
}

}  // namespace msgr::rdma
