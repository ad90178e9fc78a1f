// Thousands of connections, and more of them than there is room for.
#include <deque>

#include "test/msgr/rdma_faults/RdmaTest.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using RdmaScale = RdmaTest;

TEST_F(RdmaScale, AThousandConnectionsPinAtMost32MiBMoreThanTenAndOverrunNobody) {
  Node server(lossy_server("ms_async_op_threads=3"));
  Node client(lossy_client("ms_async_op_threads=3"));
  std::vector<ConnectionRef> connections = dial_many(client, server, 10);
  const uint64_t both_ends = gauges::pinned_bytes();
  const uint64_t server_end = server->stats().stack.pinned_bytes;
  // In batches, since a burst also grows the send pools for a while. That is measured below.
  while (connections.size() < 1000) {
    const std::vector<ConnectionRef> more = dial_many(client, server, 30);
    connections.insert(connections.end(), more.begin(), more.end());
  }
  RecordProperty("growth_at_each_end_bytes",
                 std::to_string((gauges::pinned_bytes() - both_ends) / 2));
  EXPECT_LE(gauges::pinned_bytes() - both_ends, 2 * (32 * kMegabyte));
  EXPECT_LE(server->stats().stack.pinned_bytes - server_end, 32 * kMegabyte);

  const Load load(client, connections, {100, 20 * kKilobyte}, 4);
  load.advance(1);
  load.finish();
  await([&] { return gauges::pinned_bytes() - both_ends <= 2 * (32 * kMegabyte); });
}

// Dials until the server has no room on RDMA. Returns the connection that found none.
ConnectionRef exhaust_budget(Node& client, const Node& server) {
  for (int dials = 0; dials < 100; ++dials) {
    ConnectionRef connection = client.connect_to(server, {.anonymous = true});
    await([&] { return connection->is_connected() || connection->last_error(); });
    if (connection->last_error() || connection->info().stack != "rdma") {
      return connection;
    }
  }
  throw std::runtime_error("the budget has no end");
}

const std::string kSmallBudget = "ms_async_op_threads=1 ms_async_rdma_receive_buffers=96";

TEST_F(RdmaScale, PastTheBudgetAClientIsRefusedWithTheReasonButADaemonStillGetsIn) {
  Node server(lossy_server(kSmallBudget));
  Node client;
  const Error refusal = exhaust_budget(client, server)->last_error();
  EXPECT_EQ(refusal.code(), Errc::over_limit);
  EXPECT_TRUE(mentions(refusal.message(), "ms_async_rdma_receive_buffers")) << refusal;

  Node daemon(osd({Policy::lossy_client()}, 1));
  echo_all_sizes(daemon, dial(daemon, server));
}

TEST_F(RdmaScale, PastTheBudgetAutoUsesTcp) {
  Node server(lossy_server(kSmallBudget + " ms_type=async+auto"));
  Node client(lossy_client("ms_type=async+auto"));
  const ConnectionRef connection = exhaust_budget(client, server);
  echo_all_sizes(client, connection);
  EXPECT_EQ(connection->info().stack, "posix");
  EXPECT_NE(connection->info().stack_reason, "");
}

TEST_F(RdmaScale, ThreeHundredPeersAndTwoThousandClientsRedialOneDaemonTogether) {
  const std::string options =
      "ms_type=async+auto ms_async_op_threads=3 ms_async_rdma_path_timeout=100";
  Node daemon(lossy_server(options));
  daemon->set_policy(EntityType::osd, Policy::lossless_peer());
  NodeOptions peer_options{Policy::lossless_peer(), options};
  peer_options.messenger.workers = *WorkerPool::create({.config = node_config(options)});
  std::deque<Node> peers;
  std::vector<ConnectionRef> sessions;
  for (int64_t number = 1; number <= 300; ++number) {
    sessions.push_back(peers.emplace_back(osd(peer_options, number)).connect_to(daemon));
  }
  Node clients(lossy_client(options));

  for (uint64_t round = 0; round < 2; ++round) {
    for (const ConnectionRef& session : sessions) {
      send(session, numbered(round, 100, kFastEcho));
    }
    dial_many(clients, daemon, 2000);
    for (Node& peer : peers) {
      peer.receive_range(round, round + 1, 100);
    }
    if (round == 0) {
      await([&] { return daemon->stats().stack.queue_pairs == 2300; });
      standin::fail_all_queue_pairs();
      clients.await(Event::reset, 2000);
    }
  }
  for (const ConnectionRef& session : sessions) {
    EXPECT_GE(session->stats().counters.reconnects, 1U);
    EXPECT_EQ(session->stats().counters.peer_restarts, 0U);
  }
}

}  // namespace
}  // namespace msgr::test
