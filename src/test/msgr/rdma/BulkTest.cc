#include "msg/async/Registration.h"
#include "test/msgr/rdma/Rig.h"

namespace msgr::test {
namespace {

/// Over a bulk queue pair, and by offers as with release 0.1.
class Bulk : public testing::TestWithParam<bool>, protected Peers {
 protected:
  explicit Bulk(const std::string& options = {})
      : Peers(options + " " + (GetParam() ? "" : kWithOffers)) {}

  /// Afterwards send() takes a large buffer at once. Returns the bytes that this has sent.
  size_t warm_up() {
    EXPECT_TRUE(transfer(near, far, stack_pattern(client, 64_KiB, 9)));
    return 64_KiB;
  }
};

/// So that what is pinned ahead of need does not hide what is pinned for a transfer.
class BulkInSmallPools : public Bulk {
 protected:
  BulkInSmallPools()
      : Bulk(
            "ms_async_rdma_staging_bytes=512K ms_async_rdma_bulk_bytes=2M "
            "ms_async_rdma_receive_buffers=16 ms_async_rdma_send_buffers=16") {}
};

/// So that nothing at all is pinned ahead of need, in the background.
class BulkWithoutStock : public Bulk {
 protected:
  BulkWithoutStock()
      : Bulk(
            "ms_async_rdma_bulk_bytes=256K ms_async_rdma_receive_buffers=16 "
            "ms_async_rdma_send_buffers=16") {}
};

std::string path_name(const testing::TestParamInfo<bool>& run) {
  return run.param ? "QueuePair" : "Offers";
}
INSTANTIATE_TEST_SUITE_P(Path, Bulk, testing::Bool(), path_name);
INSTANTIATE_TEST_SUITE_P(Path, BulkInSmallPools, testing::Bool(), path_name);
INSTANTIATE_TEST_SUITE_P(Path, BulkWithoutStock, testing::Bool(), path_name);

TEST_P(Bulk, RegisteredPiecesArriveWithNoCopyAtEitherEnd) {
  BufferList pieces = stack_pattern(client, 1_MiB, 1);
  pieces.append(stack_pattern(client, 64_KiB, 2));
  pieces.append(stack_pattern(client, 5_MiB, 3).slice(17));
  BufferList destination = server.stack().allocate(300_KiB);
  destination.append(server.stack().allocate(pieces.size() - 300_KiB));

  ASSERT_TRUE(place(near, far, pieces, destination));
  EXPECT_EQ(copied_bytes(client), 0);
  EXPECT_EQ(copied_bytes(server), 0);
}

TEST_P(BulkWithoutStock, TheApplicationsOwnMemoryIsPinnedAtOnceAndUnpinnedWithItsLastReference) {
  warm_up();
  Release release;
  Buffer own = Registration::attach(release.watch(pattern(1_MiB, 1)));
  const uint64_t before = pinned_bytes(client);
  ASSERT_FALSE(client.stack().pin(own));
  EXPECT_EQ(pinned_bytes(client), before + 1_MiB);

  ASSERT_TRUE(transfer(near, far, std::exchange(own, {})));
  EXPECT_EQ(copied_bytes(client), 0);
  far.expect({});
  ASSERT_TRUE(release.await());
  EXPECT_EQ(pinned_bytes(client), before);
}

TEST_P(BulkInSmallPools, OrdinaryMemoryCostsOneCopyAtTheSenderWithinTheCap) {
  const uint64_t before = pinned_bytes(client);
  const Buffer destination = Registration::attach(Buffer::allocate(6_MiB));
  ASSERT_FALSE(server.stack().pin(destination));
  ASSERT_TRUE(place(near, far, pattern(6_MiB, 1), destination));
  EXPECT_EQ(copied_bytes(client), 6_MiB);
  EXPECT_EQ(copied_bytes(server), 0);
  EXPECT_LE(pinned_bytes(client), before + 1_MiB);
}

TEST_P(BulkInSmallPools, NothingIsStagedOrPulledUntilTheReceiverReads) {
  const size_t earlier = warm_up();
  far.set_receiving(false);
  const uint64_t server_pinned = pinned_bytes(server);
  BufferList bytes = stack_pattern(client, 1_MiB, 1);
  bytes.append(pattern(2_MiB, 2));
  far.expect(bytes);
  near.send(bytes);
  // By the time that bytes have come back, the receiver has seen the offer and the request.
  ASSERT_TRUE(transfer(far, near, pattern(100, 3)));
  EXPECT_EQ(near.taken_bytes(), earlier + 1_MiB);
  EXPECT_EQ(copied_bytes(client), 0);
  EXPECT_LT(pinned_bytes(server), server_pinned + 256_KiB);

  far.set_receiving(true);
  EXPECT_TRUE(far.await_received(earlier + 3_MiB));
}

TEST_P(Bulk, AnOfferFitsAShorterOrLongerDestinationOrNone) {
  const Buffer offered = stack_pattern(client, 1_MiB, 1);
  EXPECT_TRUE(transfer(near, far, offered));
  EXPECT_TRUE(place(near, far, offered, server.stack().allocate(70_KiB + 1)));
  EXPECT_TRUE(place(near, far, offered, Buffer::allocate(600_KiB)));

  BufferList mixed = pattern(100, 2);
  mixed.append(offered);
  mixed.append(pattern(20_KiB, 3));
  mixed.append(offered.slice(5));
  BufferList destination = Buffer::allocate(7);
  destination.append(server.stack().allocate(1_MiB));
  destination.append(Buffer::allocate(100_KiB));
  destination.append(server.stack().allocate(mixed.size() - destination.size()));
  EXPECT_TRUE(place(near, far, mixed, destination));
  EXPECT_EQ(destination, mixed);
}

TEST_P(Bulk, AReceivedBufferGoesOnToTwoReplicasThroughAnotherStackWithNoCopy) {
  const Buffer received = server.stack().allocate(1_MiB);
  ASSERT_TRUE(place(near, far, stack_pattern(client, 1_MiB, 1), received));

  Host replicas;
  Host cluster;
  Listener& replica_listener = replicas.serve();
  for (int replica = 0; replica < 2; ++replica) {
    const auto [out, in] = link_up(cluster, replica_listener);
    EXPECT_TRUE(place(out, in, received, replicas.stack().allocate(1_MiB)));
  }
  EXPECT_EQ(copied_bytes(server) + copied_bytes(cluster) + copied_bytes(replicas), 0);
}

TEST_P(Bulk, RegisteredPiecesBelowTheThresholdAreGatheredAndNotCopied) {
  const Buffer block = stack_pattern(client, 32_KiB, 1);
  BufferList frame = pattern(50, 2);
  frame.append(block.slice(0, 4_KiB));
  frame.append(pattern(13, 3));
  ASSERT_TRUE(transfer(near, far, frame));
  EXPECT_EQ(copied_bytes(client), 63);
}

TEST_P(Bulk, ClosingReleasesAnOfferThatWasNeverPulled) {
  warm_up();
  far.set_receiving(false);
  Release release;
  near.send(release.watch(stack_pattern(client, 1_MiB, 1)));
  ASSERT_TRUE(transfer(far, near, pattern(10, 2)));
  EXPECT_FALSE(release.has_happened());
  near.destroy();
  EXPECT_TRUE(release.await());
  ASSERT_TRUE(far.await_closed());
  EXPECT_NE(far.reason().code(), Errc::end_of_stream);
}

TEST_P(Bulk, OffersOutliveASocketThatWasShutDownFirst) {
  const size_t earlier = warm_up();
  const Buffer bytes = stack_pattern(client, 1_MiB, 1);
  far.expect(bytes);
  // On some devices send() makes no offer until the earlier requests have completed.
  ASSERT_TRUE(eventually([&] {
    run_on(near.worker(), [&] {
      near.send(bytes);
      near.drop_unsent();
      if (near.taken_bytes() > earlier) {
        near.shutdown();
        near.destroy();
      }
    });
    return near.taken_bytes() > earlier;
  }));
  ASSERT_TRUE(far.await_closed());
  EXPECT_EQ(far.reason().code(), Errc::end_of_stream);
  EXPECT_EQ(far.received_bytes(), earlier + 1_MiB);
}

TEST_P(Bulk, PoolsShrinkToWhatOneIdleConnectionNeeds) {
  const uint64_t at_rest = pinned_bytes(server);
  std::vector<Link> crowd;
  while (crowd.size() < 30) {
    crowd.push_back(link_up(client, listener));
  }
  for (const auto& [dialled, accepted] : crowd) {
    ASSERT_TRUE(transfer(dialled, accepted, pattern(60_KiB, 1)));
  }
  ASSERT_TRUE(place(near, far, pattern(1_MiB, 2), server.stack().allocate(1_MiB)));
  ASSERT_GT(pinned_bytes(server), at_rest + 1_MiB + 30 * 24_KiB);

  for (const auto& [dialled, accepted] : crowd) {
    dialled.destroy();
    accepted.destroy();
  }
  EXPECT_TRUE(eventually([&] { return pinned_bytes(server) <= at_rest + 128_KiB; }))
      << pinned_bytes(server);
  EXPECT_TRUE(transfer(near, far, pattern(60_KiB, 3)));
}

TEST(ScarceBulkMemory, TransfersFallBackToCopyingAtEitherEnd) {
  const std::string none = "ms_async_rdma_bulk_bytes=0 ms_async_rdma_send_buffers=1";
  for (const std::string& other : {std::string(), none}) {
    const Peers peers(none, other);
    const uint64_t before = pinned_bytes(peers.client);
    EXPECT_TRUE(place(peers.near, peers.far, stack_pattern(peers.client, 1_MiB, 1),
                      peers.server.stack().allocate(1_MiB)));
    EXPECT_TRUE(place(peers.far, peers.near, stack_pattern(peers.server, 1_MiB, 2),
                      peers.client.stack().allocate(1_MiB)));
    EXPECT_EQ(copied_bytes(peers.client), 2_MiB);
    EXPECT_LT(pinned_bytes(peers.client), before + 1_MiB / 2);
  }
}

TEST(HugePages, PoolsWorkWhetherOrNotTheSystemHasAny) {
  const Peers peers("ms_async_rdma_enable_hugepage=true");
  EXPECT_TRUE(transfer(peers.near, peers.far, pattern(60_KiB, 1)));
}

}  // namespace
}  // namespace msgr::test
