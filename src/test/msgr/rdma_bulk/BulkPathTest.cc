// Bulk queue pairs between two stacks, on any device.

#include <random>

#include "test/msgr/rdma/Rig.h"

namespace msgr::test {
namespace {

constexpr size_t kHeadBytes = 40;

uint64_t bulk_queue_pairs(const Host& host) { return host.stack().stats().bulk_queue_pairs; }

/// Sends frames as the messenger does: a short head, and then a marked section.
class FrameSource {
 public:
  FrameSource(const Host& host, Probe& probe) : host_(host), probe_(probe) {}

  BufferList send(size_t frames, size_t section_bytes) {
    BufferList bytes;
    for (size_t frame = 0; frame < frames; ++frame) {
      bytes.append(pattern(kHeadBytes, offset_));
      bytes.append(stack_pattern(host_, section_bytes, offset_ + 1));
      probe_.with_socket([&](ConnectedSocket& socket) {
        socket.mark_section(offset_ + kHeadBytes, section_bytes);
      });
      offset_ += kHeadBytes + section_bytes;
    }
    probe_.send(bytes);
    return bytes;
  }

 private:
  const Host& host_;
  Probe& probe_;
  uint64_t offset_ = 0;
};

/// Reads such frames. It counts the sections whose memory the socket had ready.
void read_frames(const Host& host, Probe& probe, size_t section_bytes, std::atomic<size_t>* adopted,
                 uint64_t limit_bytes = UINT64_MAX) {
  probe.with_socket([&](ConnectedSocket& socket) {
    socket.on_session_ready({.peer_type = EntityType::osd, .receive_limit_bytes = limit_bytes});
  });
  probe.set_hooks({.received = [&host, section_bytes, adopted](Probe& self, Bytes) {
    if (self.received_bytes() % (kHeadBytes + section_bytes) != kHeadBytes) {
      return;
    }
    Buffer memory;
    if (adopted != nullptr) {
      self.with_socket([&](ConnectedSocket& socket) {
        memory = socket.section_memory(self.received_bytes(), section_bytes);
      });
      *adopted += memory.empty() ? 0 : 1;
    }
    self.receive_into(memory.empty() ? host.stack().allocate(section_bytes) : memory);
  }});
}

class BulkPath : public testing::Test {
 protected:
  std::atomic<size_t> adopted = 0;
  Peers peers;
};

TEST_F(BulkPath, AQueuePairOpensOnlyForADirectionThatHasBulkData) {
  ASSERT_TRUE(peers.near.info().rdma.value().uses_bulk_queue_pair);
  ASSERT_TRUE(transfer(peers.near, peers.far, pattern(60_KiB, 1)));
  EXPECT_EQ(bulk_queue_pairs(peers.client), 0);

  ASSERT_TRUE(transfer(peers.near, peers.far, pattern(64_KiB, 2)));
  EXPECT_EQ(bulk_queue_pairs(peers.client), 1);
  ASSERT_TRUE(transfer(peers.far, peers.near, pattern(64_KiB, 3)));
  EXPECT_EQ(bulk_queue_pairs(peers.server), 2);
  EXPECT_EQ(peers.server.stack().stats().queue_pairs, 1);

  peers.near.destroy();
  EXPECT_TRUE(eventually(
      [&] { return bulk_queue_pairs(peers.client) + bulk_queue_pairs(peers.server) == 0; }));
}

TEST_F(BulkPath, SectionsArriveSideBySideInTheMemoryWhereTheyStay) {
  constexpr size_t kFrames = 64;
  read_frames(peers.server, peers.far, 16_KiB, &adopted);
  BufferList sent;
  run_on(peers.far.worker(), [&] {
    sent = FrameSource(peers.client, peers.near).send(kFrames, 16_KiB);
    peers.far.expect(sent);
  });
  ASSERT_TRUE(peers.far.await_received(sent.size()));
  EXPECT_GE(adopted, kFrames / 2);
  EXPECT_EQ(copied_bytes(peers.client), kFrames * kHeadBytes);
  EXPECT_EQ(copied_bytes(peers.server), kFrames * kHeadBytes);
}

TEST_F(BulkPath, AReaderThatBringsItsOwnMemoryHasNothingCopiedEither) {
  constexpr size_t kFrames = 16;
  read_frames(peers.server, peers.far, 64_KiB, nullptr);
  const BufferList sent = FrameSource(peers.client, peers.near).send(kFrames, 64_KiB);
  ASSERT_TRUE(peers.far.await_received(sent.size()));
  EXPECT_EQ(copied_bytes(peers.server), kFrames * kHeadBytes);
}

TEST_F(BulkPath, NoSectionIsReadAheadBeyondTheReadersThrottle) {
  read_frames(peers.server, peers.far, 640_KiB, &adopted, 600_KiB);
  const BufferList sent = FrameSource(peers.client, peers.near).send(4, 640_KiB);
  ASSERT_TRUE(peers.far.await_received(sent.size()));
  EXPECT_EQ(adopted, 0);
}

TEST(BulkBudget, ReadersThatHaveStoppedLeaveRoomForAnother) {
  Peers peers("", "ms_async_rdma_bulk_bytes=8M");
  const uint64_t before = pinned_bytes(peers.server);
  for (int stalled = 0; stalled < 6; ++stalled) {
    const auto [out, in] = link_up(peers.client, peers.listener);
    in.with_socket([](ConnectedSocket& socket) { socket.on_session_ready({EntityType::osd}); });
    // It stops within its first section, by when the socket has read ahead.
    in.set_hooks({.received = [](Probe& self, Bytes) {
      self.set_receiving(self.received_bytes() <= kHeadBytes);
    }});
    FrameSource(peers.client, out).send(16, 128_KiB);
    ASSERT_TRUE(eventually([&reader = in] { return reader.received_bytes() > kHeadBytes; }));
  }
  // A quarter of the limit, the queue pairs' reserves, and the connections' receive buffers.
  EXPECT_LE(pinned_bytes(peers.server), before + 2_MiB + 2_MiB);

  const uint64_t copied = copied_bytes(peers.server);
  EXPECT_TRUE(place(peers.near, peers.far, stack_pattern(peers.client, 2_MiB, 1),
                    peers.server.stack().allocate(2_MiB)));
  EXPECT_LT(copied_bytes(peers.server), copied + 8_KiB);
}

TEST_F(BulkPath, IdleQueuePairsCloseWhenThereAreManyAndOpenAgain) {
  constexpr size_t kConnections = 20;
  std::vector<Link> crowd;
  while (crowd.size() < kConnections) {
    const Link& link = crowd.emplace_back(link_up(peers.client, peers.listener));
    ASSERT_TRUE(transfer(link.dialled, link.accepted, pattern(64_KiB, 1)));
  }
  ASSERT_TRUE(eventually([&] { return bulk_queue_pairs(peers.server) <= 16; }));
  for (const auto& [dialled, accepted] : crowd) {
    const uint64_t copied = copied_bytes(peers.client);
    ASSERT_TRUE(transfer(dialled, accepted, stack_pattern(peers.client, 64_KiB, 2)));
    EXPECT_EQ(copied_bytes(peers.client), copied);
  }
}

TEST(BulkBudget, AReceiverThatIsShortOfQueuePairsHasIdleSendersCloseTheirs) {
  Peers peers("", "ms_async_rdma_bulk_bytes=1M");  // Room for four.
  for (int senders = 0; senders < 4; ++senders) {
    const auto [out, in] = link_up(peers.client, peers.listener);
    ASSERT_TRUE(transfer(out, in, pattern(64_KiB, 1)));
  }
  EXPECT_TRUE(eventually([&] { return bulk_queue_pairs(peers.server) <= 2; }));
}

TEST(BulkTerms, AnEndThatOffersNoBulkQueuePairIsServedWithout) {
  const Peers peers("", kWithOffers);
  EXPECT_FALSE(peers.near.info().rdma.value().uses_bulk_queue_pair);
  EXPECT_TRUE(transfer(peers.near, peers.far, stack_pattern(peers.client, 1_MiB, 1)));
  EXPECT_TRUE(transfer(peers.far, peers.near, stack_pattern(peers.server, 1_MiB, 2)));
  EXPECT_EQ(bulk_queue_pairs(peers.client) + bulk_queue_pairs(peers.server), 0);
}

class RandomStream : public testing::TestWithParam<std::string> {};

// Marks, buffers, destinations and pauses all fall anywhere, and agree with each other only by
// luck.
TEST_P(RandomStream, ArrivesWholeHoweverItIsCutAndRead) {
  std::mt19937_64 reading(2);
  std::vector<std::pair<uint64_t, size_t>> marks;
  const auto size_from = [](std::mt19937_64& random) {
    return 1 + random() % (size_t{64} << (random() % 13));
  };
  const Peers peers(GetParam());
  const auto memory_from = [](std::mt19937_64& random, const Host& host, size_t size) {
    return random() % 2 == 0 ? host.stack().allocate(size) : Buffer::allocate(size);
  };

  std::mt19937_64 writing(1);
  BufferList bytes;
  while (bytes.size() < 6_MiB) {
    const Buffer buffer = memory_from(writing, peers.client, size_from(writing));
    fill_pattern(buffer.bytes(), writing());
    bytes.append(buffer);
  }
  for (uint64_t offset = 0; offset < bytes.size(); offset += size_from(writing) - 1) {
    marks.emplace_back(offset, size_from(writing));
    offset += marks.back().second;
  }
  peers.near.with_socket([&](ConnectedSocket& socket) {
    for (const auto& [offset, size] : marks) {
      socket.mark_section(offset, size);
    }
  });

  peers.far.set_hooks({.received = [&](Probe& self, Bytes) {
    if (!self.has_destination() && reading() % 2 == 0) {
      BufferList destination = memory_from(reading, peers.server, size_from(reading));
      destination.append(memory_from(reading, peers.server, size_from(reading)));
      self.receive_into(destination);
    }
    if (reading() % 8 == 0) {
      self.set_receiving(false);
      self.worker().post([&self] { self.set_receiving(true); });
    }
  }});
  peers.far.expect(bytes);
  const size_t total = bytes.size();
  while (!bytes.empty()) {
    peers.near.send(bytes.take_front(std::min(bytes.size(), size_from(writing) * 4)));
  }
  peers.near.shutdown_after_sending();
  ASSERT_TRUE(peers.far.await_closed());
  EXPECT_EQ(peers.far.reason().code(), Errc::end_of_stream) << peers.far.reason().message();
  EXPECT_EQ(peers.far.received_bytes(), total);
}

INSTANTIATE_TEST_SUITE_P(
    Options, RandomStream,
    testing::Values("", "ms_async_rdma_cm=true ms_async_rdma_support_srq=false",
                    "ms_async_rdma_bulk_bytes=512K ms_async_rdma_staging_bytes=64K "
                    "ms_async_rdma_send_buffers=1 ms_async_rdma_send_queue_len=8",
                    "ms_async_rdma_buffer_size=1K ms_async_rdma_pull_bytes=1K"),
    [](const auto& run) { return std::to_string(run.index); });

}  // namespace
}  // namespace msgr::test
