#pragma once

#include "msg/async/Registration.h"
#include "test/msgr/rdma/Rig.h"

namespace msgr::test {

/// A client and a server whose application keeps registered memory of both kinds throughout.
struct HeldMemory {
  HeldMemory() { client.stack().pin(own).check(); }

  /// Over a new connection, which is gone afterwards.
  void transfer_without_a_copy() {
    const Link link = link_up(client, listener);
    EXPECT_TRUE(place(link.dialled, link.accepted, own, destination));
    EXPECT_TRUE(place(link.dialled, link.accepted, block, destination.slice(0, block.size())));
    EXPECT_EQ(copied_bytes(client) + copied_bytes(server), 0);
    link.dialled.destroy();
    link.accepted.destroy();
  }

  Host server{{.workers = 2}};
  // The application's own memory is beyond this limit, which must never apply to it.
  Host client{{.options = "ms_async_rdma_bulk_bytes=384K"}};
  Listener& listener = server.serve();
  const Buffer own = Registration::attach(pattern(512_KiB, 1));
  const Buffer block = stack_pattern(client, 256_KiB, 2);
  const Buffer destination = server.stack().allocate(own.size());
};

}  // namespace msgr::test
