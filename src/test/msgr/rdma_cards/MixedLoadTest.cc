// Verified traffic through messengers, on the card that MSGR_TEST_CARD names.
#include <gtest/gtest.h>

#include <cstdlib>

#include "test/msgr/messenger/fixture/Remote.h"
#include "test/msgr/rdma_faults/Load.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

/// Whether a peer's device can reach exposed memory. It throws if no card is named.
bool card_serves_windows() {
  const char* name = std::getenv("MSGR_TEST_CARD");
  const standin::DeviceSpec card = standin::card_profile(name != nullptr ? name : "");
  return card.has_windows && card.transport != IBV_TRANSPORT_IWARP;
}

Buffer memory_of(const Node& node, bool registered, size_t size, uint64_t seed) {
  return registered ? allocate_pattern(node, size, seed) : pattern(size, seed);
}

/// Puts and gets, from and to memory of both kinds.
void put_and_get(const Pair& pair, bool exposes_registered) {
  const Buffer memory = memory_of(pair.server, exposes_registered, 300 * kKilobyte, 1);
  Offered offered = expose(pair.accepted, memory);
  for (const size_t size : {size_t{1}, size_t{100}, 20 * kKilobyte, memory.size() - 3}) {
    for (const bool registered : {true, false}) {
      const BufferList source = memory_of(pair.client, registered, size, registered ? 2 : 3);
      must(put(pair.dialled, offered.key, 3, source));
      BufferList fetched = memory_of(pair.client, registered, size / 2, 4);
      fetched.append(memory_of(pair.client, registered, size - size / 2, 5));
      must(get(pair.dialled, offered.key, 3, fetched));
      EXPECT_EQ(fetched, source);
      EXPECT_EQ(BufferList(memory.slice(3, size)), source);
    }
  }
  revoke(offered.exposure);
}

class MixedLoad : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(standin::counters().live, standin::LiveObjects{}); }

  // A lossy connection does not redial, so a single fault fails the test.
  static void carry_every_kind(const std::string& options) {
    // Their number is odd, so each goes once from ordinary memory and once from the stack's.
    const std::vector<size_t> sizes = {0,    100,          20 * kKilobyte, 7, 150 * kKilobyte,
                                       3000, kMegabyte + 1};
    Pair pair(osd({Policy::stateless_server(), options}), {Policy::lossy_client(), options});
    const ConnectionRef second = pair.client.connect_to(pair.server, {.anonymous = true});
    const Load load(pair.client, {pair.dialled, second}, sizes);
    put_and_get(pair, true);
    put_and_get(pair, false);
    load.advance(2 * sizes.size());
    load.finish();
    EXPECT_EQ(pair.dialled->info().stack, "rdma");
    EXPECT_EQ(standin::counters().write_bytes > 0, card_serves_windows());
  }
};

TEST_F(MixedLoad, ArrivesWhole) { carry_every_kind(""); }

TEST_F(MixedLoad, ArrivesWholeThroughLibrdmacm) { carry_every_kind("ms_async_rdma_cm=true"); }

// One at a time, so that no two share a SEND and each length meets the card's inline limit alone.
TEST_F(MixedLoad, EverySmallSizeArrivesAndSomeGoInline) {
  Node server(osd({Policy::stateless_server()}));
  Node client({Policy::lossy_client()});
  const ConnectionRef connection = client.connect_to(server);
  for (size_t bytes = 0; bytes <= 300; ++bytes) {
    send(connection, numbered(bytes, bytes, kFastEcho));
    client.receive_range(bytes, bytes + 1, bytes);
  }
  // On hns only a bare report of credit fits, which is sure to be sent only when no reply carries
  // it.
  for (uint64_t tid = 0; tid < 300; ++tid) {
    send(connection, numbered(tid));
    server.receive_range(tid, tid + 1);
  }
  EXPECT_GT(standin::counters().inline_requests, 0U);
}

TEST_F(MixedLoad, ALosslessSessionOutlivesItsQueuePairs) {
  Node server(osd({Policy::stateful_server()}));
  Node client({Policy::lossless_client()});
  const ConnectionRef connection = client.connect_to(server);
  const Load load(client, {connection});
  for (int round = 0; round < 2; ++round) {
    load.advance();
    const uint64_t reconnects = connection->stats().counters.reconnects;
    standin::fail_all_queue_pairs();
    await([&] { return connection->stats().counters.reconnects > reconnects; });
  }
  load.advance();
  load.finish();
}

}  // namespace
}  // namespace msgr::test
