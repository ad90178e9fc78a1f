// What librdmacm reports, and what its calls wait for.
#include "test/msgr/rdma_faults/RdmaTest.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using RdmaCmEvent = RdmaTest;

const std::string kCm = "ms_async_rdma_cm=true ms_async_op_threads=1";

int64_t cm_ids() { return standin::counters().live.cm_ids; }

// Raises the event while the server cannot react, so that the client fails by its own.
Error fail_client_by(Pair& pair, rdma_cm_event_type type) {
  const Gate server;
  pair.accepted->post(server.barrier());
  server.await_arrival();
  EXPECT_GE(standin::raise_cm_event("standin0", type), 2);
  return pair.client.await(Event::reset).reason;
}

TEST_F(RdmaCmEvent, AnAddressChangeEndsTheConnectionAndNamesTheBond) {
  Pair pair(lossy_server(kCm), lossy_client(kCm));
  const Error reason = fail_client_by(pair, RDMA_CM_EVENT_ADDR_CHANGE);
  EXPECT_EQ(reason.code(), Errc::connection_lost);
  EXPECT_TRUE(mentions(reason, "has failed over"));
}

TEST_F(RdmaCmEvent, ARemovalIsNamedAndClosesTheDevice) {
  Pair pair(lossy_server(kCm), lossy_client(kCm));
  const Error reason = fail_client_by(pair, RDMA_CM_EVENT_DEVICE_REMOVAL);
  EXPECT_EQ(reason.code(), Errc::device_failed);
  EXPECT_TRUE(mentions(reason, "standin0 is being removed"));
  await([] { return cm_ids() == 0 && gauges::queue_pairs() == 0; });
}

TEST_F(RdmaCmEvent, ARemovalAlsoEndsConnectionsThatHaveNoId) {
  const Node server(lossy_server());
  const Node cm_server(lossy_server(kCm));
  Node client(lossy_client());
  const ConnectionRef plain = dial(client, server);
  dial(client, cm_server);
  // So that the client hears of it from nobody else.
  const Gate other_end;
  cm_server->connections().at(0)->post(other_end.barrier());
  other_end.await_arrival();
  standin::raise_cm_event("standin0", RDMA_CM_EVENT_DEVICE_REMOVAL);
  await_state(plain, ConnectionState::closed);
  EXPECT_EQ(plain->last_error().code(), Errc::device_failed) << plain->last_error();
}

TEST_F(RdmaCmEvent, ASessionLosesNothingByEitherEvent) {
  Pair pair(lossless_server(kCm), lossless_client(kCm));
  const Load load(pair.client, {pair.dialled});
  for (const auto type : {RDMA_CM_EVENT_ADDR_CHANGE, RDMA_CM_EVENT_DEVICE_REMOVAL}) {
    load.advance();
    const uint64_t faults = pair.dialled->stats().counters.faults;
    standin::raise_cm_event("standin0", type);
    await([&] { return pair.dialled->stats().counters.faults > faults; });
  }
  load.advance();
  load.finish();
  EXPECT_EQ(pair.client.count(Event::remote_reset), 0U);
}

TEST_F(RdmaCmEvent, TheListenerOutlivesTheAcceptAndNoMore) {
  standin::set_devices({standin::card_profile("irdma_iwarp")});
  Pair pair(lossy_server(), lossy_client());
  echo_all_sizes(pair.client, pair.dialled);
  await([] { return cm_ids() == static_cast<int64_t>(gauges::queue_pairs()); });
}

TEST_F(RdmaCmEvent, AnIwarpConnectThatBlocksHoldsUpNoWorker) {
  standin::set_devices({standin::card_profile("cxgb4")});
  Pair pair(lossy_server(kCm), lossy_client(kCm));
  echo_all_sizes(pair.client, pair.dialled);
  standin::hold_calls("rdma_connect");
  const ConnectionRef second = pair.client.connect_to(pair.server, {.anonymous = true});
  await([] { return standin::held_calls() > 0; });
  pair.client.round_trip(pair.dialled);
  standin::release_calls();
  pair.client.round_trip(second);
}

TEST_F(RdmaCmEvent, AnUnansweredIwarpDialIsKeptUntilItsAnswerComes) {
  standin::set_devices({standin::card_profile("cxgb4")});
  const Node server(lossy_server(kCm));
  Node client(lossy_client(kCm));
  standin::set_behaviour({.hold_connection_requests = true});
  standin::hold_calls("rdma_connect");
  const ConnectionRef connection = client.connect_to(server);
  await([] { return standin::held_calls() > 0; });
  standin::release_calls();
  connection->mark_down();
  await([] { return gauges::queue_pairs() <= 1 && cm_ids() <= 1; });
  // Longer than a teardown takes. Destroying the dialler's id now would be a violation.
  std::this_thread::sleep_for(std::chrono::milliseconds(150));
  EXPECT_EQ(cm_ids(), 1);
  standin::set_behaviour({});
  await([] { return cm_ids() == 0 && gauges::queue_pairs() == 0; });
}

}  // namespace
}  // namespace msgr::test
