// Put and get. Registered memory is reached by the device where there is one, and other memory
// through frames, so most tests run with both.

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "msg/auth/Keyring.h"
#include "test/msgr/messenger/fixture/Remote.h"

namespace msgr::test {
namespace {

class OneSided : public testing::TestWithParam<bool> {
 protected:
  static Buffer memory_of(const Node& node, size_t size, uint64_t seed) {
    return GetParam() ? allocate_pattern(node, size, seed) : pattern(size, seed);
  }
};

bool holds_pattern(const Buffer& memory, uint64_t seed) {
  return BufferList(memory) == pattern(memory.size(), seed);
}

void await_new_socket(const Pair& pair, size_t nth) {
  pair.client.await(Event::connect, nth + 1);
  pair.server.await(Event::accept, nth + 1);
}

TEST_P(OneSided, PutAndGetMoveExactlyTheirRange) {
  Pair pair;
  const Buffer memory = memory_of(pair.server, kMegabyte + 200, 1);
  const Buffer expected = pattern(memory.size(), 1);
  const Offered offered = expose(pair.accepted, memory.slice(50, kMegabyte + 100));
  EXPECT_EQ(offered.key.size(), kMegabyte + 100);
  for (const size_t size : {0, 1, 255, 4097, 262'144, 262'145, 1'048'576}) {
    const size_t offset = size % 2 == 0 ? offered.key.size() - size : 3;
    const Buffer source = memory_of(pair.client, size, size);
    BufferList pieces = Buffer::copy_of(source.bytes().first(size / 3));
    pieces.append(source.slice(size / 3));
    must(put(pair.dialled, offered.key, offset, pieces));
    pieces.copy_to(expected.bytes().subspan(50 + offset, size));

    BufferList fetched = memory_of(pair.client, size / 2, 0);
    fetched.append(Buffer::allocate(size - size / 2));
    must(get(pair.dialled, offered.key, offset, fetched));
    EXPECT_EQ(fetched, pieces) << size;
    EXPECT_EQ(BufferList(memory), expected) << size;
  }
  EXPECT_EQ(pair.server.count(Event::message), 0U);
}

TEST_P(OneSided, AKeyTravelsInAMessageAndALaterMessageFindsThePutInPlace) {
  Node server(osd());
  Node client;
  const ConnectionRef connection = client.connect_to(server);
  const Buffer memory = memory_of(client, 300'000, 1);
  const Offered offered = expose(connection, memory, Access::write);
  send(connection, carrying(Buffer::copy_of(offered.exposure.packed_key())));

  const MessagePtr request = server.receive();
  const ConnectionRef& back = request->connection();
  const RemoteKey key = *RemoteKey::unpack(request->data.contiguous().bytes());
  back->put(key, 0, pattern(300'000, 2), [back](const Error&) { send(back, numbered(1)); });
  client.receive_range(1, 2);
  EXPECT_TRUE(holds_pattern(memory, 2));

  std::string word = "inline";
  back->put_inline(key, 7, as_bytes(word), [back](const Error&) { send(back, numbered(2)); });
  word = "reused";
  client.receive_range(2, 3);
  EXPECT_EQ(memory.slice(7, 6).text(), "inline");
}

TEST_P(OneSided, ManyTransfersInBothDirectionsShareTheSocketWithMessages) {
  constexpr size_t kSlots = 100;
  constexpr size_t kSlotBytes = 5000;
  Pair pair = lossless_pair();
  const Buffer written = memory_of(pair.server, kSlots * kSlotBytes, 1);
  const Buffer source = memory_of(pair.client, written.size(), 2);
  const Buffer fetched = memory_of(pair.server, written.size(), 3);
  const Offered to_write = expose(pair.accepted, written, Access::write);
  const Offered to_read = expose(pair.dialled, source, Access::read);
  const Recorder<Error> done;
  for (size_t slot = 0; slot < kSlots; ++slot) {
    const size_t at = slot * kSlotBytes;
    pair.dialled->put(to_write.key, at, source.slice(at, kSlotBytes), done);
    pair.accepted->get(to_read.key, at, fetched.slice(at, kSlotBytes), done);
    send(pair.dialled, numbered(slot, 100, kFastEcho));
  }
  pair.client.receive_range(0, kSlots, 100);
  for (const Error& error : done.await(2 * kSlots)) {
    must(error);
  }
  EXPECT_TRUE(holds_pattern(written, 2));
  EXPECT_TRUE(holds_pattern(fetched, 2));
}

TEST_P(OneSided, AWrongOffsetDirectionOrConnectionIsCaughtLocally) {
  Pair pair;
  const ConnectionRef other =
      pair.client.round_trip(pair.client.connect_to(pair.server, {.anonymous = true}));
  const Buffer memory = memory_of(pair.server, 100, 1);
  const Buffer local = pattern(10, 2);
  const Offered readable = expose(pair.accepted, memory, Access::read);
  const Offered writable = expose(pair.accepted, memory, Access::write);

  for (const uint64_t offset : {uint64_t{91}, uint64_t{101}, UINT64_MAX - 5}) {
    EXPECT_EQ(put(pair.dialled, writable.key, offset, local).code(), Errc::invalid_argument);
    EXPECT_EQ(get(pair.dialled, readable.key, offset, local).code(), Errc::invalid_argument);
  }
  EXPECT_EQ(put(pair.dialled, readable.key, 0, local).code(), Errc::permission_denied);
  EXPECT_EQ(get(pair.dialled, writable.key, 0, local).code(), Errc::permission_denied);
  for (const ConnectionRef& wrong : {other, pair.accepted}) {
    EXPECT_EQ(put(wrong, writable.key, 0, local).code(), Errc::stale_key);
    EXPECT_EQ(get(wrong, readable.key, 0, local).code(), Errc::stale_key);
  }
  EXPECT_TRUE(holds_pattern(memory, 1));
  EXPECT_TRUE(holds_pattern(local, 2));
  must(put(pair.dialled, writable.key, 90, local));
}

TEST_P(OneSided, ARevokedOrDroppedKeyFailsAndChangesNoByte) {
  Pair pair = lossless_pair();
  const Buffer memory = memory_of(pair.server, 10'000, 1);
  // Not registered, since a device may scribble on the memory that it is given to fill.
  const Buffer local = pattern(10'000, 2);
  size_t faults = 0;
  for (const bool putting : {true, false}) {
    const Tally released;
    Offered stale = expose(pair.accepted, memory.with_release(released));
    if (putting) {
      revoke(stale.exposure);
    } else {
      stale.exposure = {};
    }
    released.await();
    const Offered successor = expose(pair.accepted, memory);
    const Error error =
        putting ? put(pair.dialled, stale.key, 0, local) : get(pair.dialled, stale.key, 0, local);
    EXPECT_EQ(error.code(), Errc::stale_key) << error;
    await_new_socket(pair, ++faults);
  }
  EXPECT_TRUE(holds_pattern(memory, 1));
  EXPECT_TRUE(holds_pattern(local, 2));
}

TEST_P(OneSided, OnceRevokingHasCompletedNoPutInFlightLands) {
  Pair pair = lossless_pair();
  const Buffer memory = memory_of(pair.server, 500'000, 1);
  const Buffer source = memory_of(pair.client, memory.size(), 2);
  Offered offered = expose(pair.accepted, memory);
  const Recorder<Error> done;
  for (int i = 0; i < 10; ++i) {
    pair.dialled->put(offered.key, 0, source, done);
  }
  done.await(1);
  revoke(offered.exposure);
  fill_pattern(memory.bytes(), 3);
  done.await(10);
  EXPECT_TRUE(holds_pattern(memory, 3));
}

TEST_P(OneSided, AKeyEndsWithItsSocketThoughTheSessionGoesOn) {
  Pair pair = lossless_pair();
  const Buffer memory = memory_of(pair.server, 100, 1);
  const Tally released;
  Offered old = expose(pair.accepted, memory.with_release(released));
  pair.client.cable().cut();
  await_new_socket(pair, 1);
  released.await();
  EXPECT_EQ(put(pair.dialled, old.key, 0, pattern(100, 2)).code(), Errc::stale_key);
  EXPECT_TRUE(holds_pattern(memory, 1));
  revoke(old.exposure);

  must(put(pair.dialled, expose(pair.accepted, memory).key, 0, pattern(100, 2)));
  EXPECT_EQ(pair.dialled->stats().counters.reconnects, 1U);
}

TEST_P(OneSided, TransfersCompleteOnceAndStopTouchingMemoryHoweverTheConnectionEnds) {
  const std::initializer_list<void (*)(Pair&)> endings = {
      [](Pair& pair) { pair.client.cable().cut(); }, [](Pair& pair) { pair.server.cable().cut(); },
      [](Pair& pair) { pair.dialled->mark_down(); }, [](Pair& pair) { pair.client.stop(); },
      [](Pair& pair) { pair.server.stop(); },
  };
  for (const auto end : endings) {
    constexpr size_t kTransfers = 8;
    constexpr size_t kEachBytes = 270'000;
    const Recorder<Error> done;
    std::optional<Pair> pair(std::in_place,
                             osd({.policy = Policy::stateful_server(), .cable = true}),
                             NodeOptions{.policy = Policy::lossless_client(), .cable = true});
    const Buffer memory = memory_of(pair->server, kTransfers * kEachBytes, 1);
    const Buffer local = memory_of(pair->client, memory.size(), 2);
    Offered offered = expose(pair->accepted, memory);
    for (size_t at = 0; at < memory.size(); at += 2 * kEachBytes) {
      pair->dialled->put(offered.key, at, local.slice(at, kEachBytes), done);
      pair->dialled->get(offered.key, at + kEachBytes, local.slice(at + kEachBytes, kEachBytes),
                         done);
    }
    end(*pair);
    done.await(kTransfers);
    fill_pattern(local.bytes(), 3);
    revoke(offered.exposure);
    fill_pattern(memory.bytes(), 4);
    const ConnectionRef handle = pair->dialled;
    pair.reset();
    EXPECT_EQ(done.all().size(), kTransfers);
    EXPECT_TRUE(holds_pattern(local, 3));
    EXPECT_TRUE(holds_pattern(memory, 4));

    EXPECT_EQ(get(handle, offered.key, 0, local).code(), Errc::closed);
    EXPECT_EQ(try_expose(handle, local, Access::read).error().code(), Errc::closed);
    revoke(offered.exposure);
  }
}

TEST_P(OneSided, TransfersReportTheFaultThatEndedTheirSocket) {
  for (const bool cut_here : {true, false}) {
    Pair pair = lossless_pair();
    const Buffer memory = memory_of(pair.server, 2 * kMegabyte, 1);
    const Buffer local = memory_of(pair.client, memory.size(), 2);
    size_t cuts = 0;
    std::vector<Error> results;
    // A transfer may be quicker than the cut.
    ASSERT_TRUE(eventually([&] {
      const Offered offered = expose(pair.accepted, memory);
      const Recorder<Error> done;
      pair.dialled->post([&, done, key = offered.key] {
        pair.dialled->put(key, 0, local.slice(0, kMegabyte), done);
        pair.dialled->get(key, kMegabyte, local.slice(kMegabyte), done);
        (cut_here ? pair.client : pair.server).cable().cut();
      });
      done.await(2);
      await_new_socket(pair, ++cuts);
      results = done.all();
      return results[0] || results[1];
    }));
    for (const Error& error : results) {
      EXPECT_NE(error.code(), Errc::closed) << error.message();
      if (error && cut_here) {
        EXPECT_EQ(error.message(), pair.dialled->last_error().message());
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Memory, OneSided, testing::Bool(), [](const auto& registered) {
  return std::string(registered.param ? "registered" : "ordinary");
});

TEST(RemoteKey, OnlyAWholePackedKeyUnpacks) {
  Pair pair;
  const std::string packed = expose(pair.accepted, pattern(10, 0)).exposure.packed_key();
  for (size_t size = 0; size < packed.size(); ++size) {
    EXPECT_EQ(RemoteKey::unpack(as_bytes(packed).first(size)).error().code(), Errc::malformed);
  }
}

TEST(RemoteKey, ExposingWaitsForASocketOrForTheEnd) {
  Node client;
  const ConnectionRef nowhere = client->connect_to(EntityType::osd, unused_address(),
                                                   {.deadline = std::chrono::milliseconds(50)});
  EXPECT_FALSE(try_expose(nowhere, pattern(10, 0), Access::read));
  EXPECT_EQ(nowhere->last_error().code(), Errc::timed_out);
}

TEST(DirectAccess, RegisteredBlocksAreCopiedOnlyWhereNoDeviceCanReachThem) {
  Pair pair;
  const Offered offered = expose(pair.accepted, pair.server->allocate(kBlockBytes));
  const Buffer fetched = pair.client->allocate(kBlockBytes);
  must(put(pair.dialled, offered.key, 0, allocate_pattern(pair.client, kBlockBytes, 1)));
  must(get(pair.dialled, offered.key, 0, fetched));
  EXPECT_TRUE(holds_pattern(fetched, 1));
  const bool is_direct = over_rdma() && pair.dialled->info().rdma.value().protocol != "iWARP";
  for (const Node* node : {&pair.client, &pair.server}) {
    const testing::AssertionResult little = copied_little(*node, 2 * kBlockBytes);
    EXPECT_EQ(static_cast<bool>(little), is_direct) << little.message();
  }
}

// On soft-RoCE a bind waits for earlier sends to complete, and heartbeats would hide a stall.
TEST(DirectAccess, AQuietConnectionNeedsNoOtherTrafficToExpose) {
  for (int round_trips = 0; round_trips < 3; ++round_trips) {
    const std::string options = "ms_heartbeat_timeout=0";
    Pair pair(osd({Policy::stateless_server(), options}), {.options = options});
    for (int i = 0; i < round_trips; ++i) {
      pair.client.round_trip(pair.dialled);
    }
    const Buffer memory = pair.server->allocate(kPageBytes);
    const Offered offered = expose(pair.accepted, memory);
    must(put(pair.dialled, offered.key, 0, pattern(kPageBytes, 1)));
    EXPECT_TRUE(holds_pattern(memory, 1));
  }
}

TEST(CarriedAccess, TheOwnerEnforcesRangeAndDirectionByFaultingTheSocket) {
  Pair pair = lossless_pair();
  const Buffer memory = pattern(0x90000, 1);
  const Buffer local = pattern(0x90000, 2);
  size_t faults = 0;
  for (const Access access : {Access::read, Access::write}) {
    for (const bool too_long : {true, false}) {
      const Offered offered = expose(pair.accepted, memory.slice(0, 0x80000), access);
      const RemoteKey key = too_long ? overstated(offered.exposure, 0x90000, access)
                                     : overstated(offered.exposure, 0x80000, Access::read_write);
      const Buffer part = local.slice(0, key.size());
      const Error error = (access == Access::write) == too_long ? put(pair.dialled, key, 0, part)
                                                                : get(pair.dialled, key, 0, part);
      EXPECT_EQ(error.code(), Errc::stale_key) << error;
      await_new_socket(pair, ++faults);
    }
  }
  EXPECT_TRUE(holds_pattern(memory, 1));
  EXPECT_TRUE(holds_pattern(local, 2));
}

TEST(CarriedAccess, ACutAtAnyStepFailsTheTransferAndNothingIsReplayed) {
  Pair pair = lossless_pair();
  const Buffer memory = pattern(600'000, 1);
  size_t faults = 0;
  for (const bool putting : {true, false}) {
    const Cable& data_path = putting ? pair.server.cable() : pair.client.cable();
    const Cable& other_path = putting ? pair.client.cable() : pair.server.cable();
    for (const auto& [cable, at] : {std::pair(&data_path, 0), std::pair(&data_path, 100'000),
                                    std::pair(&data_path, 599'999), std::pair(&other_path, 40)}) {
      // Past the heartbeats of a new socket, so that the cut falls within the transfer.
      pair.client.round_trip(pair.dialled);
      const Offered offered = expose(pair.accepted, memory);
      const Buffer local = pattern(memory.size(), 2);
      cable->cut_after_receiving(at);
      EXPECT_TRUE(putting ? put(pair.dialled, offered.key, 0, local)
                          : get(pair.dialled, offered.key, 0, local));
      await_new_socket(pair, ++faults);
      fill_pattern(memory.bytes(), 1);
      pair.client.round_trip(pair.dialled);
      EXPECT_TRUE(holds_pattern(memory, 1));
    }
  }
}

TEST(CarriedAccess, ACloseComesToItsEndThoughACompletionRunsOutOfMemory) {
  Pair pair(osd({Policy::stateful_server(), "ms_max_message_bytes=8K"}),
            {Policy::lossless_client()});
  const Buffer memory = pattern(4 * kMegabyte, 1);
  const Offered offered = expose(pair.accepted, memory);
  const Recorder<Error> done;
  // The message takes its turn after the put's first chunks, and the peer ends the session for it.
  pair.dialled->post([&] {
    pair.dialled->put(offered.key, 0, pattern(memory.size(), 2), [done](const Error& error) {
      done(error);
      throw std::bad_alloc();
    });
    send(pair.dialled, numbered(1, 8 * kKilobyte + 1));
  });
  EXPECT_EQ(done.await(1).at(0).code(), Errc::too_large);
  EXPECT_EQ(pair.client.await(Event::reset).reason.code(), Errc::too_large);
}

TEST(CarriedAccess, DamagedBytesNeverLand) {
  Pair pair = lossless_pair();
  const Buffer memory = pattern(100'000, 1);
  const Offered offered = expose(pair.accepted, memory);
  pair.server.cable().corrupt_after_receiving(50'000);
  EXPECT_TRUE(put(pair.dialled, offered.key, 0, pattern(100'000, 2)));
  EXPECT_TRUE(holds_pattern(memory, 1));
}

TEST(CarriedAccess, SecureModeSendsEvenRegisteredMemoryThroughTheCipher) {
  const std::string keyring =
      std::filesystem::temp_directory_path() / ("msgr-keyring-" + std::to_string(getpid()));
  must(add_key(keyring, "client.admin"));
  Pair pair = lossless_pair("keyring=" + keyring);
  std::filesystem::remove(keyring);
  ASSERT_TRUE(pair.dialled->info().secure);

  const Offered offered = expose(pair.accepted, pair.server->allocate(kMegabyte));
  const Buffer fetched = pair.client->allocate(kMegabyte);
  must(put(pair.dialled, offered.key, 0, allocate_pattern(pair.client, kMegabyte, 1)));
  must(get(pair.dialled, offered.key, 0, fetched));
  EXPECT_TRUE(holds_pattern(fetched, 1));
  await([&] {
    return std::min(pair.client.cable().sent_bytes(), pair.server.cable().sent_bytes()) > kMegabyte;
  });
}

}  // namespace
}  // namespace msgr::test
