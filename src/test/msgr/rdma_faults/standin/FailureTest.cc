// Calls, work requests, ports and devices that fail.
#include "test/msgr/rdma_faults/RdmaTest.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using RdmaFailure = RdmaTest;
using standin::Work;

const std::string kFailover = "ms_type=async+auto ms_async_rdma_probe_interval=10ms";

void await_stack(const ConnectionRef& connection, const std::string& stack,
                 Where where = Where::current()) {
  await([&] { return connection->is_connected() && connection->info().stack == stack; }, where);
}

// Runs two messengers from start to stop while one call fails. Returns that verb, if it was
// reached.
std::string survive_failing_call(const standin::CallFailure& failure, const std::string& options) {
  standin::fail_call(failure);
  NodeOptions server_options = lossless_server(options);
  NodeOptions client_options = lossless_client(options);
  server_options.start = client_options.start = Start::manually;
  Node server(server_options);
  Node client(client_options);
  Error error = server->bind(any_port());
  error = error ? error : server->start();
  error = error ? error : client->start();
  if (error) {
    EXPECT_NE(standin::failed_call(), "") << error;
    EXPECT_GT(error.message().size(), 20U);
  } else {
    // A lossless session redials, so whatever has failed must work the next time.
    echo_all_sizes(client, client.connect_to(server));
  }
  return standin::failed_call();
}

TEST_F(RdmaFailure, EachVerbsCallOfSetUpMayFailWithoutALeak) {
  const uint64_t objects = gauges::objects();
  const size_t descriptors = open_descriptors();
  const auto is_reached = [&](const standin::CallFailure& failure, const std::string& srq) {
    const std::string verb =
        survive_failing_call(failure, "ms_async_op_threads=1 ms_async_rdma_support_srq=" + srq);
    EXPECT_EQ(gauges::objects(), objects) << verb << ", call " << failure.nth << ", SRQ " << srq;
    EXPECT_EQ(open_descriptors(), descriptors)
        << verb << ", call " << failure.nth << ", SRQ " << srq;
    return !verb.empty();
  };
#ifdef __SANITIZE_ADDRESS__
  const int stride = 1;  // Each call has a path of its own, on which ASan may find a mistake.
#else
  const int stride = repetitions_divisor();
#endif
  for (const std::string srq : {"true", "false"}) {
    for (int nth = 1; is_reached({.nth = nth}, srq) && !HasFailure(); nth += stride) {
    }
  }
  // The two ends' calls interleave differently each time, so counting alone can pass one over.
  for (const char* verb :
       {"ibv_get_device_list", "ibv_open_device", "ibv_query_device", "ibv_query_port",
        "ibv_alloc_pd", "ibv_reg_mr", "ibv_alloc_mw", "ibv_create_comp_channel", "ibv_create_cq",
        "ibv_req_notify_cq", "ibv_create_srq", "ibv_post_srq_recv", "ibv_post_recv",
        "ibv_create_qp", "ibv_modify_qp", "ibv_post_send"}) {
    EXPECT_TRUE(is_reached({.verb = verb}, "true") || is_reached({.verb = verb}, "false")) << verb;
  }
}

TEST_F(RdmaFailure, AFailedSetUpNamesItsCauseAndSparesOtherConnections) {
  Pair pair;
  standin::fail_call({.verb = "ibv_modify_qp", .times = 1000, .error = EPERM});
  const ConnectionRef failing = pair.client.connect_to(pair.server, {.anonymous = true});
  await([&] { return static_cast<bool>(failing->last_error()); });
  EXPECT_TRUE(mentions(failing->last_error().message(), "not permitted")) << failing->last_error();
  failing->mark_down();
  standin::fail_call({.times = 0});
  echo_all_sizes(pair.client, pair.dialled);
}

TEST_F(RdmaFailure, APeerThatNamesAnUnusableGidFailsAloneWithTheCause) {
  standin::set_devices(
      {{.ports = {{{{1, "127.0.0.1"}, {.index = 2, .address = "127.0.0.2", .routable = false}}}}}});
  Pair pair;
  const ConnectionRef failing = pair.client.connect_to(
      pair.server, {.anonymous = true, .source = *SocketAddress::parse("127.0.0.2")});
  await([&] { return static_cast<bool>(failing->last_error()); });
  EXPECT_TRUE(mentions(failing->last_error().message(), "unreachable")) << failing->last_error();
  failing->mark_down();
  await([] { return gauges::queue_pairs() == 2; });
  echo_all_sizes(pair.client, pair.dialled);
}

void expect_any_status_to_fault_only_its_connection(const std::string& options,
                                                    const std::vector<Work>& works) {
  const std::string one_worker = "ms_async_op_threads=1" + options;
  Node server(lossless_server(one_worker));
  Node other(lossless_client());
  const ConnectionRef bystander = other.round_trip(other.connect_to(server));
  standin::spare_existing_queue_pairs();
  const Load load(other, {bystander}, {100}, 1);
  Node client(lossless_client(one_worker));
  const ConnectionRef victim = client.connect_to(server);
  for (const Work work : works) {
    for (int status = IBV_WC_LOC_LEN_ERR; status <= IBV_WC_GENERAL_ERR; ++status) {
      SCOPED_TRACE(testing::Message()
                   << "work " << static_cast<int>(work) << ", status " << status);
      const uint64_t faults = victim->stats().counters.faults;
      standin::fail_work(work, static_cast<ibv_wc_status>(status), 1 + status % 2);
      await([&] {
        echo_all_sizes(client, victim, 100 * kKilobyte);
        return victim->stats().counters.faults > faults;
      });
    }
  }
  load.advance();
  load.finish();
  EXPECT_EQ(bystander->stats().counters.faults, 0U);
}

TEST_F(RdmaFailure, AnyStatusOnAnyWorkRequestFaultsOnlyItsConnection) {
  expect_any_status_to_fault_only_its_connection("", {Work::send, Work::receive});
  expect_any_status_to_fault_only_its_connection(
      kByOffers, {Work::send, Work::receive, Work::read, Work::bind, Work::invalidate});
}

TEST_F(RdmaFailure, APortThatGoesDownAndReturnsGetsFreshQpsAndLosesNothing) {
  Pair pair(lossless_server(), lossless_client());
  const Load load(pair.client, {pair.dialled});
  load.advance();
  standin::set_port_active("standin0", 1, false);
  await([&] { return pair.dialled->stats().counters.faults >= 3; });
  await([] { return gauges::queue_pairs() == 0; });
  standin::set_port_active("standin0", 1, true);
  load.advance();
  load.finish();
  EXPECT_EQ(pair.client.count(Event::remote_reset), 0U);
}

TEST_F(RdmaFailure, ADeviceThatDiesUnderLoadIsReopenedWhenItReturns) {
  Pair pair(lossless_server(), lossless_client());
  const Load load(pair.client, {pair.dialled});
  for (const auto destroys : {standin::Destroys::succeed, standin::Destroys::fail}) {
    load.advance();
    const uint64_t faults = pair.dialled->stats().counters.faults;
    standin::kill_device("standin0", destroys);
    await([&] { return pair.dialled->stats().counters.faults >= faults + 2; });
    standin::revive_device("standin0");
  }
  load.advance();
  load.finish();
}

TEST_F(RdmaFailure, ShutdownReturnsWhileTheDeviceIsDeadAndDestroysFail) {
  Pair pair;
  const Load load(pair.client, dial_many(pair.client, pair.server, 8));
  load.advance();
  standin::kill_device("standin0", standin::Destroys::fail);
  // The idle connection too, which no failed work request tells.
  await_state(pair.dialled, ConnectionState::closed);
  pair.client.await(Event::reset, 9);
  await([&] { return pair.client->stats().stack.quarantined_bytes > 0; });
}

TEST_F(RdmaFailure, ASessionMovesToTcpAndBackUnderLoad) {
  Pair pair(lossless_server(kFailover), lossless_client(kFailover));
  const Load load(pair.client, {pair.dialled});
  for (const bool blocked : {false, true, false, true, false}) {
    standin::set_behaviour({.blocked = blocked});
    await_stack(pair.dialled, blocked ? "posix" : "rdma");
    EXPECT_EQ(pair.dialled->info().stack_reason.empty(), !blocked);
    load.advance();
  }
  load.finish();
}

TEST_F(RdmaFailure, PendingSendsAndACloseAfterFlushSurviveTheMoveToTcp) {
  Pair pair(lossless_server(kFailover), lossless_client(kFailover));
  await_stack(pair.dialled, "rdma");
  standin::set_behaviour({.hold_delivery = true});
  send_range(pair.dialled, 0, 100, 10 * kKilobyte);
  const Recorder<Error> closed;
  pair.dialled->close_after_flush(closed);
  await([] { return standin::counters().waiting_work > 0; });
  standin::set_behaviour({.blocked = true});
  EXPECT_FALSE(closed.first()) << closed.first();
  pair.server.receive_range(0, 100, 10 * kKilobyte);
}

TEST_F(RdmaFailure, PendingSendsAndACloseAfterFlushSurviveTheReturnOfRdma) {
  standin::set_behaviour({.blocked = true});
  Pair pair(lossless_server(kFailover), lossless_client(kFailover));
  await_stack(pair.dialled, "posix");
  pair.accepted->pause_delivery();
  send_range(pair.dialled, 0, 100, 10 * kKilobyte);
  const Recorder<Error> closed;
  pair.dialled->close_after_flush(closed);
  standin::set_behaviour({});
  await([&] { return pair.dialled->info().stack == "rdma"; });
  pair.accepted->resume_delivery();
  EXPECT_FALSE(closed.first()) << closed.first();
  pair.server.receive_range(0, 100, 10 * kKilobyte);
}

}  // namespace
}  // namespace msgr::test
