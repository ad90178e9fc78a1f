// Protection domains, memory regions and type-2 windows.
#include <algorithm>
#include <cstring>

#include "test/msgr/verbs/Fabric.h"

namespace msgr::standin {
namespace {

// Only this much of a buffer that the device may write is scribbled on and watched, for speed.
constexpr uint32_t kWatchedBytes = 4096;
constexpr unsigned kRemoteChanges = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

char* pointer_to(uint64_t address) { return reinterpret_cast<char*>(address); }

bool within(uint64_t address, uint64_t bytes, uint64_t start, uint64_t length) {
  return address >= start && bytes <= length && address - start <= length - bytes;
}

bool within(uint64_t address, uint64_t bytes, const Mr& region) {
  return within(address, bytes, reinterpret_cast<uint64_t>(region.addr), region.length);
}

Mr* find_region(uint32_t key) {
  const auto found = fabric().regions.find(key);
  return found == fabric().regions.end() ? nullptr : found->second;
}

Window* find_window(uint32_t key) {
  const auto found = fabric().windows.find(key >> 8);
  return found == fabric().windows.end() || found->second->key != key ? nullptr : found->second;
}

size_t digest_of(const Slices& slices) {
  size_t digest = 0;
  for (const ibv_sge& slice : slices.list) {
    const uint32_t bytes =
        slices.device_writes ? std::min(slice.length, kWatchedBytes) : slice.length;
    digest = digest * 31 + std::hash<std::string_view>()({pointer_to(slice.addr), bytes});
  }
  return digest;
}

char* deny(Breach breach, std::string_view why) {
  violate(breach, why);
  return nullptr;
}

ibv_mr* register_memory(ibv_pd* pd, void* address, size_t bytes, unsigned access) {
  Call call("ibv_reg_mr");
  auto* domain = call.open<Pd>(pd);
  if (domain == nullptr) {
    return nullptr;
  }
  if (address == nullptr || bytes == 0) {
    return call.refuse(Breach::bad_argument, "the range is empty");
  }
  if ((access & kRemoteChanges) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    return call.refuse(Breach::bad_argument, "remote write needs local write");
  }
  constexpr uint64_t kPageBytes = 4096;
  const uint64_t offset = reinterpret_cast<uint64_t>(address) % kPageBytes;
  auto region = std::make_unique<Mr>();
  region->pinned_bytes = (offset + bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
  if (!call.may_pin(region->pinned_bytes)) {
    return nullptr;
  }
  region->context = pd->context;
  region->pd = pd;
  region->addr = address;
  region->length = bytes;
  region->lkey = region->rkey = fabric().next_key_index++ << 8;
  region->access = access;
  fabric().regions.emplace(region->lkey, region.get());
  return adopt<ibv_mr>(std::move(region), domain->owner, &LiveObjects::mrs, {domain});
}

}  // namespace

uint64_t Slices::bytes() const {
  uint64_t total = 0;
  for (const ibv_sge& slice : list) {
    total += slice.length;
  }
  return total;
}

ibv_wc_status claim_slices(const ibv_pd* pd, std::span<const ibv_sge> list, bool device_writes,
                           Slices& out) {
  for (const ibv_sge& slice : list) {
    const Mr* region = find_region(slice.lkey);
    if (slice.length == 0) {
      violate(Breach::bad_argument, "an empty gather entry, which some cards read as 2 GiB");
    } else if (region == nullptr || region->pd != pd) {
      violate(Breach::bad_key, "the local key is not of this protection domain");
    } else if (!within(slice.addr, slice.length, *region)) {
      violate(Breach::out_of_bounds, "a gather entry leaves its region");
    } else if (device_writes && (region->access & IBV_ACCESS_LOCAL_WRITE) == 0) {
      violate(Breach::access_denied, "the destination's region lacks local write");
    } else {
      continue;
    }
    return IBV_WC_LOC_PROT_ERR;
  }
  out.list.assign(list.begin(), list.end());
  out.device_writes = device_writes;
  for (const ibv_sge& slice : list) {
    ++find_region(slice.lkey)->posted;
    if (device_writes) {
      std::memset(pointer_to(slice.addr), 0xdb, std::min(slice.length, kWatchedBytes));
    }
  }
  out.digest = digest_of(out);
  return IBV_WC_SUCCESS;
}

bool allow_remote_write(std::span<const ibv_sge> list) {
  return std::ranges::all_of(list, [](const ibv_sge& slice) {
    const Mr* region = find_region(slice.lkey);
    return region == nullptr || (region->access & IBV_ACCESS_REMOTE_WRITE) != 0;
  });
}

bool still_registered(const Slices& slices) {
  return std::ranges::all_of(
      slices.list, [](const ibv_sge& slice) { return find_region(slice.lkey) != nullptr; });
}

void check_unchanged(const Slices& slices) {
  if (still_registered(slices) && digest_of(slices) != slices.digest) {
    violate(Breach::buffer_changed, slices.device_writes
                                        ? "a posted receive or read buffer was written to"
                                        : "a send buffer changed before its completion was polled");
  }
}

void release_slices(Slices& slices) {
  for (const ibv_sge& slice : slices.list) {
    if (Mr* region = find_region(slice.lkey)) {
      --region->posted;
    }
  }
  slices = {};
}

void gather(const Slices& from, char* to) {
  for (const ibv_sge& slice : from.list) {
    std::memcpy(to, pointer_to(slice.addr), slice.length);
    to += slice.length;
  }
}

void scatter(std::string_view from, Slices& to) {
  check_unchanged(to);
  for (const ibv_sge& slice : to.list) {
    from.remove_prefix(from.copy(pointer_to(slice.addr), slice.length));
  }
  to.digest = digest_of(to);
}

char* reach_remote(const Qp& qp, uint32_t key, uint64_t address, uint64_t bytes, unsigned right) {
  const Window* window = find_window(key);
  const Mr* region = window != nullptr ? window->region : find_region(key);
  if (region == nullptr) {
    const bool once_issued = key >> 8 != 0 && key >> 8 < fabric().next_key_index;
    return once_issued ? nullptr : deny(Breach::bad_key, "the remote key was never issued");
  }
  if (region->pd != qp.pd || (window != nullptr && window->qp_serial != qp.serial)) {
    return deny(Breach::bad_key, "the remote key belongs to another QP or protection domain");
  }
  if ((qp.attr.qp_access_flags & (window != nullptr ? window->access : region->access) & right) ==
      0) {
    return deny(Breach::access_denied, "the peer's QP or key does not allow this remote access");
  }
  if (window != nullptr && (window->access & IBV_ACCESS_ZERO_BASED) != 0) {
    address += window->address;
  }
  if (window != nullptr ? !within(address, bytes, window->address, window->bytes)
                        : !within(address, bytes, *region)) {
    return deny(Breach::out_of_bounds, "a remote access leaves its window or region");
  }
  return pointer_to(address);
}

ibv_wc_status bind_window(const Qp& qp, const ibv_send_wr& wr) {
  const ibv_mw_bind_info& info = wr.bind_mw.bind_info;
  if (!fabric().objects.contains(wr.bind_mw.mw) || !fabric().objects.contains(info.mr)) {
    violate(Breach::bad_handle, "bind: the window or region was destroyed while it was posted");
    return IBV_WC_MW_BIND_ERR;
  }
  auto& window = *static_cast<Window*>(wr.bind_mw.mw);
  auto& region = *static_cast<Mr*>(info.mr);
  if (window.region != nullptr) {
    violate(Breach::wrong_state, "bind: the window is still bound");
  } else if (window.pd != qp.pd || region.pd != qp.pd || wr.bind_mw.rkey >> 8 != window.key >> 8) {
    violate(Breach::bad_key, "bind: the key or protection domain is not the window's");
  } else if ((region.access & IBV_ACCESS_MW_BIND) == 0 ||
             ((info.mw_access_flags & kRemoteChanges) != 0 &&
              (region.access & IBV_ACCESS_LOCAL_WRITE) == 0)) {
    violate(Breach::access_denied, "bind: the region lacks the right to bind, or local write");
  } else if (info.length == 0 || !within(info.addr, info.length, region)) {
    violate(Breach::out_of_bounds, "bind: the range is empty or leaves its region");
  } else if (info.length > qp.owner->card->spec.max_window_bytes) {
    violate(Breach::out_of_bounds, "bind: the range is longer than the device's largest window");
  } else {
    window.key = wr.bind_mw.rkey;
    window.region = &region;
    window.qp_serial = qp.serial;
    window.address = info.addr;
    window.bytes = info.length;
    window.access = info.mw_access_flags;
    ++region.children;
    ++fabric().counters.bound_windows;
    return IBV_WC_SUCCESS;
  }
  return IBV_WC_MW_BIND_ERR;
}

bool invalidate_window(const Qp& qp, uint32_t key) {
  Window* window = find_window(key);
  if (window == nullptr || window->qp_serial != qp.serial) {
    violate(Breach::bad_key, "invalidate: this QP has bound no window with that key");
    return false;
  }
  unbind_window(*window);
  return true;
}

void unbind_window(Window& window) {
  if (window.region != nullptr) {
    --window.region->children;
    --fabric().counters.bound_windows;
    window.region = nullptr;
  }
}

ibv_mw* alloc_window(ibv_pd* pd, ibv_mw_type type) {
  Call call("ibv_alloc_mw");
  auto* domain = call.open<Pd>(pd);
  if (domain == nullptr) {
    return nullptr;
  }
  if (type != IBV_MW_TYPE_2) {
    return call.fail(EOPNOTSUPP);
  }
  auto window = std::make_unique<Window>();
  window->context = pd->context;
  window->pd = pd;
  window->type = type;
  constexpr uint32_t kFirstReusedIndex = 0xf00000;
  uint32_t index =
      fabric().behaviour.reuse_window_indexes ? kFirstReusedIndex : fabric().next_key_index++;
  while (fabric().windows.contains(index)) {
    ++index;
  }
  window->rkey = window->key = index << 8;
  fabric().windows.emplace(window->key >> 8, window.get());
  return adopt<ibv_mw>(std::move(window), domain->owner, &LiveObjects::windows, {domain});
}

int dealloc_window(ibv_mw* mw) { return destroy("ibv_dealloc_mw", mw); }

}  // namespace msgr::standin

using namespace msgr::standin;

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  Call call("ibv_alloc_pd");
  auto* owner = call.open<Context>(context);
  if (owner == nullptr) {
    return nullptr;
  }
  auto domain = std::make_unique<Pd>();
  domain->context = context;
  return adopt<ibv_pd>(std::move(domain), owner, &LiveObjects::pds, {owner});
}

int ibv_dealloc_pd(ibv_pd* pd) { return destroy("ibv_dealloc_pd", pd); }

ibv_mr*(ibv_reg_mr)(ibv_pd* pd, void* addr, size_t length, int access) {
  return register_memory(pd, addr, length, access);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                         unsigned int access) {
  if (iova != reinterpret_cast<uint64_t>(addr)) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  return register_memory(pd, addr, length, access);
}

int ibv_dereg_mr(ibv_mr* mr) {
  Call call("ibv_dereg_mr", Call::destroys);
  if (const auto* region = call.open<Mr>(mr); region != nullptr && call.may_destroy(*region)) {
    if (region->posted > 0 && !region->owner->dead) {
      violate(Breach::deregistered_while_posted, "ibv_dereg_mr: work requests still name it");
    }
    discard(mr);
  }
  return call.error();
}
