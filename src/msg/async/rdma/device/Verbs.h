#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <string_view>

#include "msg/Error.h"
#include "msg/async/Worker.h"

namespace msgr::rdma {

/// How often a packet is sent again. Not the maximum, 7, which soft-RoCE takes as "for ever".
inline constexpr uint8_t kRetries = 6;
/// When the receiver has no buffer, retry every 640 us, for ever. Only another peer that overruns
/// the SRQ can cause that, and that peer is cut off.
inline constexpr uint8_t kRnrTimer = 12;
inline constexpr uint8_t kRnrRetries = 7;

/// A call that fails here leaves its object to the kernel, which frees it with the device. Where
/// that matters, the owner calls destroy() and looks at the result.
struct VerbsDeleter {
  int operator()(ibv_comp_channel* channel) const { return ibv_destroy_comp_channel(channel); }
  int operator()(ibv_cq* queue) const { return ibv_destroy_cq(queue); }
  int operator()(ibv_srq* queue) const { return ibv_destroy_srq(queue); }
  int operator()(ibv_qp* pair) const { return ibv_destroy_qp(pair); }
  int operator()(ibv_mw* window) const { return ibv_dealloc_mw(window); }
};

template <typename Object>
using Owned = std::unique_ptr<Object, VerbsDeleter>;

/// Returns false if the device may still be using the object.
template <typename Object>
[[nodiscard]] bool destroy(Owned<Object>& object) {
  return !object || VerbsDeleter()(object.release()) == 0;
}

inline constexpr std::string_view kRaiseLockedMemory =
    "raise the locked-memory limit (ulimit -l, LimitMEMLOCK in a systemd unit, or --ulimit memlock "
    "for a container)";

/// `number` is an errno value.
Error verbs_error(int number, std::string_view verb, std::string_view device);

Error make_nonblocking(int descriptor);
/// Makes an event descriptor non-blocking, and sets `watch` to wait for its first event.
Error watch_events(Worker& worker, int descriptor, Task on_readable, std::unique_ptr<Watch>& watch);

inline uint64_t address_of(const void* memory) { return reinterpret_cast<uintptr_t>(memory); }
inline unsigned mtu_bytes(ibv_mtu mtu) { return 128U << static_cast<unsigned>(mtu); }

}  // namespace msgr::rdma
