#include "msg/async/rdma/device/Terms.h"

#include <fmt/core.h>

#include <algorithm>

namespace msgr::rdma {

Result<Terms> Terms::agree(const QueuePairHello& own, const QueuePairHello& peer,
                           const SocketAddress& local, const SocketAddress& remote,
                           bool gid_by_hand) {
  if (peer.fabric != own.fabric) {
    return Error(
        Errc::unreachable,
        fmt::format("{} uses {} and {} uses {}; see `msgr devices` and ms_async_rdma_roce_ver",
                    local.host(), to_string(own.fabric), remote.host(), to_string(peer.fabric)));
  }
  if (((peer.partition ^ own.partition) & 0x7fffU) != 0) {
    return Error(Errc::unreachable,
                 fmt::format("the two ends are in the InfiniBand partitions {:#x} and "
                             "{:#x}; use addresses of one IPoIB network, or the same "
                             "ms_async_rdma_pkey at both ends",
                             own.partition, peer.partition));
  }
  // A peer must not aim our packets at a third host, nor make the kernel search for one.
  if (is_roce(own.fabric) && !gid_by_hand && peer.gid != to_gid(remote)) {
    return Error(Errc::unreachable,
                 fmt::format("{} names the GID {}, which is not its address; RDMA does not pass "
                             "NAT, and ms_async_rdma_gid_idx must be set at both ends or neither",
                             remote.host(), gid_text(peer.gid)));
  }
  const uint8_t read_depth = std::min(own.read_depth, peer.read_depth);
  return Terms{.mtu = static_cast<ibv_mtu>(std::min(own.mtu, peer.mtu)),
               .message_bytes = std::min(own.buffer_bytes, peer.buffer_bytes),
               .read_depth = read_depth,
               .pulls = own.has(QueuePairHello::can_pull) && peer.has(QueuePairHello::can_pull) &&
                        read_depth > 0,
               .use_cm = own.has(QueuePairHello::use_cm) || peer.has(QueuePairHello::use_cm),
               .bulk = own.has(QueuePairHello::bulk) && peer.has(QueuePairHello::bulk)};
}

}  // namespace msgr::rdma
