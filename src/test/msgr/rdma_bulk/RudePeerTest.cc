// A peer that breaks the rules of bulk data loses its connection, and nothing else happens.

#include "msg/Encoding.h"
#include "msg/async/rdma/wire/PiecesStep.h"
#include "test/msgr/rdma_bulk/RawBulkPeer.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using Kind = rdma::Header::Kind;
using Entries = std::vector<std::pair<uint32_t, uint32_t>>;

constexpr uint32_t kBytes = 0;
constexpr uint32_t kSection = 1;
constexpr uint32_t kPiece = 2;

Buffer step_of(const Entries& entries, std::string_view bytes = {}) {
  Encoder out;
  out.put(static_cast<uint16_t>(entries.size()));
  for (const auto& [kind, size] : entries) {
    out.put(kind, size);
  }
  return out.put_raw(as_bytes(bytes)).to_buffer();
}

class RudePeer : public testing::Test {
 protected:
  /// Fails unless `act` ends the connection with a protocol error, and frees the queue pairs.
  void expect_ended_by(const std::function<void(RawBulkPeer&, Probe&)>& act) {
    RawBulkPeer peer(listener);
    Probe& victim = listener.next();
    ASSERT_TRUE(victim.await_connected());
    act(peer, victim);
    ASSERT_TRUE(victim.await_closed());
    EXPECT_EQ(victim.reason().code(), Errc::protocol_error) << victim.reason().message();
    EXPECT_TRUE(eventually([] { return standin::counters().live.qps == 2; }));
  }

  Host server;
  Listener& listener = server.serve();
};

TEST_F(RudePeer, IsServedWhileItKeepsToTheWireFormat) {
  RawBulkPeer peer(listener);
  Probe& reader = listener.next();
  BufferList expected = Buffer::copy_of("head");
  expected.append(pattern(5000, 1));
  reader.expect(expected);
  peer.open_bulk();
  peer.send(Kind::pieces, step_of({{kBytes, 4}, {kSection, 5000}, {kPiece, 5000}}, "head").bytes());
  EXPECT_EQ(Decoder(as_bytes(peer.await(Kind::bulk_ready))).read<uint32_t>(), 5000);
  peer.send_bulk(5000);
  ASSERT_TRUE(reader.await_received(5004));
  peer.send(Kind::bulk_close);
  EXPECT_TRUE(eventually([&] { return server.stack().stats().bulk_queue_pairs == 0; }));
  EXPECT_FALSE(reader.closed());
}

TEST_F(RudePeer, MayNotSendANoticeOutOfTurn) {
  for (const Kind kind : {Kind::pieces, Kind::bulk_close, Kind::bulk_ready, Kind::bulk_request,
                          Kind::offer, static_cast<Kind>(10)}) {
    SCOPED_TRACE(static_cast<int>(kind));
    expect_ended_by([&](RawBulkPeer& peer, Probe&) {
      peer.send(kind, step_of({{kPiece, 9}, {kBytes, 2}}, "ab").bytes());
    });
  }
  expect_ended_by(
      [](RawBulkPeer& peer, Probe&) { peer.send(Kind::bulk_answer, peer.bulk_hello().bytes()); });
  expect_ended_by([](RawBulkPeer& peer, Probe&) {
    peer.open_bulk();
    peer.send(Kind::bulk_request, peer.bulk_hello().bytes());
  });
  expect_ended_by([](RawBulkPeer& peer, Probe&) {
    peer.open_bulk();
    peer.send(Kind::pieces, step_of({{kPiece, 9}}).bytes());
    peer.send(Kind::bulk_close);
  });
}

TEST_F(RudePeer, MayNotSendAMalformedStep) {
  for (const Buffer& step :
       {Buffer(), step_of({}), step_of({{kPiece, 0}}), step_of({{kPiece, 1_MiB + 1}}),
        step_of({{3, 1}}), step_of({{kBytes, 5}}, "four"), step_of({{kPiece, 5}}, "more"),
        step_of({{kPiece, 5}}).slice(0, 9), step_of(Entries(65, {kPiece, 1})),
        step_of({{kSection, 9}}),
        step_of({{kSection, 9}, {kPiece, 8}, {kSection, 9}, {kPiece, 8}})}) {
    SCOPED_TRACE(step.size());
    expect_ended_by([&](RawBulkPeer& peer, Probe&) {
      peer.open_bulk();
      peer.send(Kind::pieces, step.bytes());
    });
  }
}

TEST_F(RudePeer, MayNotSendLessOrMoreThanWasPosted) {
  for (const size_t size : {4999, 5001}) {
    expect_ended_by([&](RawBulkPeer& peer, Probe& victim) {
      victim.expect({});
      peer.open_bulk();
      peer.send(Kind::pieces, step_of({{kPiece, 5000}}).bytes());
      peer.await(Kind::bulk_ready);
      peer.send_bulk(size);
    });
  }
  standin::take_violations();  // The stand-in blames the SEND that was too long.
}

// Or else the receives that await a report would pile up without bound.
TEST_F(RudePeer, MayNotFillAReceiveThatItLeftNoCreditToReport) {
  RawBulkPeer peer(listener, 0);
  Probe& victim = listener.next();
  victim.expect(Buffer::copy_of("a"));
  peer.open_bulk();
  peer.send(Kind::pieces, step_of({{kBytes, 1}, {kPiece, 9}}, "a").bytes());
  ASSERT_TRUE(victim.await_received(1));
  run_on(victim.worker(), [&] { victim.worker().post([&] { peer.send_bulk(9); }); });
  ASSERT_TRUE(victim.await_closed());
  EXPECT_EQ(victim.reason().code(), Errc::protocol_error) << victim.reason().message();
}

TEST_F(RudePeer, MayNotAskForBytesBeyondAPiece) {
  for (const std::vector<uint32_t>& sizes :
       {std::vector<uint32_t>{0},
        {64_KiB + 1},
        {60_KiB, 8_KiB},
        {64_KiB, 1},
        std::vector<uint32_t>(rdma::kMaxReceivesPerNotice + 1, 1)}) {
    expect_ended_by([&](RawBulkPeer& peer, Probe& victim) {
      victim.send(stack_pattern(server, 1_MiB, 1).slice(0, 64_KiB));
      peer.accept_bulk();
      peer.await(Kind::pieces);
      peer.send(Kind::bulk_ready, std::as_bytes(std::span(sizes)));
    });
  }
}

TEST_F(RudePeer, PinsLittleByAnnouncingMuchAndSendingNothing) {
  RawBulkPeer peer(listener);
  listener.next();
  peer.open_bulk();
  const uint64_t before = pinned_bytes(server);
  Entries entries;
  while (entries.size() < rdma::PiecesStep::kMaxEntries) {
    entries.insert(entries.end(), {{kSection, 256_KiB}, {kPiece, 256_KiB}});
  }
  for (int step = 0; step < 30; ++step) {
    peer.send(Kind::pieces, step_of(entries).bytes());
  }
  peer.await(Kind::bulk_ready);
  EXPECT_LT(pinned_bytes(server), before + 2_MiB);
}

TEST_F(RudePeer, LeavesItsDestinationInQuarantineIfTheQueuePairCannotBeDestroyed) {
  RawBulkPeer peer(listener);
  Probe& reader = listener.next();
  reader.receive_into(server.stack().allocate(1_MiB));
  peer.open_bulk();
  peer.send(Kind::pieces, step_of({{kPiece, 1_MiB}}).bytes());
  peer.await(Kind::bulk_ready);
  standin::kill_device("standin0", standin::Destroys::fail);
  EXPECT_TRUE(reader.await_closed());
  EXPECT_TRUE(eventually([&] { return server.stack().stats().quarantined_bytes >= 1_MiB; }));
}

}  // namespace
}  // namespace msgr::test
