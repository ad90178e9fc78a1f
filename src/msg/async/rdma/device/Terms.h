#pragma once

#include "msg/async/rdma/device/Ports.h"

namespace msgr::rdma {

/// What the two ends of a connection agree on by their hellos.
struct Terms {
  /// Fails if the two cannot reach each other. `local` and `remote` are the side channel's
  /// addresses. `gid_by_hand`: the options choose the GID, so it need not match an address.
  static Result<Terms> agree(const QueuePairHello& own, const QueuePairHello& peer,
                             const SocketAddress& local, const SocketAddress& remote,
                             bool gid_by_hand);

  ibv_mtu mtu = IBV_MTU_256;
  size_t message_bytes = 0;
  uint8_t read_depth = 0;
  bool pulls = false;  ///< Both accept pull offers and one-sided access.
  bool use_cm = false;
  bool bulk = false;  ///< Bulk data goes over queue pairs of its own, and no offers are made.
};

}  // namespace msgr::rdma
