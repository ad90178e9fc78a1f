// Dead peers, absent peers, and the timers that find them.

#include <set>

#include "test/msgr/sim/cases/SimTest.h"

namespace msgr::sim {
namespace {

constexpr Duration kHeartbeatTimeout = 6s;
constexpr const char* kHeartbeats = "ms_heartbeat_timeout=6";

uint64_t faults_of(const ConnectionRef& connection) { return connection->stats().counters.faults; }

enum class Death { killed, frozen, black_holed };

class DeadPeer : public SimTest, public ::testing::WithParamInterface<std::tuple<Death, bool>> {};

TEST_P(DeadPeer, IsFoundInTimeAndNoOtherConnectionSuffers) {
  const auto [death, mid_message] = GetParam();
  SimNode& watcher = cluster.add({.options = kHeartbeats, .workers = 1});
  SimNode& victim = cluster.add({.options = kHeartbeats});
  SimNode& bystander = cluster.add({.options = kHeartbeats});
  const ConnectionRef healthy = establish(watcher, bystander);
  const ConnectionRef doomed = establish(watcher, victim);
  if (mid_message) {
    SocketEnd& writer = latest_dial().peer();
    writer.lose_after(writer.bytes_written() + 20'000);
    victim.send(victim.connections().front(), {.data_bytes = 50'000});
    simulation.run_for(1ms);
  }

  if (death == Death::killed) {
    victim.kill(std::nullopt);
  } else if (death == Death::frozen) {
    victim.process().set_frozen(true);
  } else {
    network.block(victim.host(), watcher.host());
    network.block(watcher.host(), victim.host());
  }
  simulation.run_for(kHeartbeatTimeout - 100ms);
  EXPECT_EQ(faults_of(doomed), 0U);
  simulation.run_for(200ms);
  EXPECT_EQ(faults_of(doomed), 1U);
  EXPECT_EQ(doomed->last_error().code(), Errc::timed_out);

  const MessageId id = watcher.send(healthy);
  simulation.run_for(10ms);
  EXPECT_EQ(bystander.seen().messages.back(), id);
  EXPECT_EQ(faults_of(healthy), 0U);
}

INSTANTIATE_TEST_SUITE_P(Sim, DeadPeer,
                         ::testing::Combine(::testing::Values(Death::killed, Death::frozen,
                                                              Death::black_holed),
                                            ::testing::Bool()));

using Liveness = SimTest;

TEST_F(Liveness, AThrottleHeldForThreeTimeoutsResetsNeitherEndAndIsNamed) {
  network.weather.window_bytes = 4096;
  Policy throttled = Policy::stateless_server();
  throttled.throttle_messages = 1;
  SimNode& server = cluster.add({.policy = throttled, .options = kHeartbeats});
  SimNode& client = cluster.add(
      {.type = EntityType::client, .policy = Policy::lossy_client(), .options = kHeartbeats});
  server.hold_messages();
  const ConnectionRef connection = client.connect(server);
  const Ids ids = send_many(client, connection, 10, {.data_bytes = 5000});

  simulation.run_for(3 * kHeartbeatTimeout + 1s);
  ASSERT_EQ(server.seen().messages.size(), 1U);
  ASSERT_EQ(server.connections().size(), 1U);
  const ConnectionStats stats = server.connections().front()->stats();
  EXPECT_EQ(stats.waiting_for, "throttle_messages");
  EXPECT_EQ(stats.counters.type_throttle_stalls, 1U);

  server.release_messages();
  cluster.settle();
  EXPECT_EQ(server.seen().messages, ids);
  EXPECT_EQ(server.seen().resets.size() + client.seen().resets.size(), 0U);
}

TEST_F(Liveness, AMessageThatTricklesInProvesLife) {
  SimNode& sender = cluster.add({.options = "ms_heartbeat_timeout=1"});
  SimNode& receiver = cluster.add({.options = "ms_heartbeat_timeout=1"});
  const ConnectionRef connection = establish(sender, receiver);
  network.weather = {.max_latency = 100ms, .window_bytes = 100};
  const TimePoint start = simulation.now();
  sender.send(connection, {.data_bytes = 15'000});
  ASSERT_TRUE(simulation.run_until([&] { return receiver.seen().messages.size() == 2; }));
  ASSERT_GT(simulation.now() - start, 2s);
  EXPECT_EQ(network.dials().size(), 1U);
}

TEST_F(Liveness, HeartbeatsDoNotPileUpBehindAPeerThatIsNotReading) {
  network.weather.window_bytes = 4096;
  SimNode& sender = cluster.add({.options = kHeartbeats});
  SimNode& receiver = cluster.add({.options = kHeartbeats});
  const ConnectionRef connection = establish(sender, receiver);
  receiver.pause(receiver.connections().front());
  sender.send(connection, {.data_bytes = 20'000});
  simulation.run_for(20 * kHeartbeatTimeout);
  receiver.resume();
  cluster.settle();
  ASSERT_EQ(network.dials().size(), 1U);
  EXPECT_LE(latest_dial().count(Tag::keepalive), 2U);
}

TEST_F(Liveness, HeartbeatsAreNoActivityAndDoNotWakeASessionFromStandby) {
  const NodeSpec spec{.options = "ms_heartbeat_timeout=6 ms_connection_idle_timeout=60"};
  SimNode& one = cluster.add(spec);
  SimNode& other = cluster.add(spec);
  const ConnectionRef connection = establish(one, other);
  simulation.run_for(59s);
  EXPECT_TRUE(connection->is_connected());
  EXPECT_GE(network.count(Tag::keepalive), 18U);
  EXPECT_EQ(connection->last_keepalive_ack(), TimePoint());

  simulation.run_for(2s);
  EXPECT_EQ(connection->state(), ConnectionState::standby);
  simulation.run_for(1h);
  EXPECT_EQ(network.dials().size(), 1U);

  connection->send_keepalive();
  simulation.run_for(1s);
  EXPECT_TRUE(connection->is_connected());
  EXPECT_NE(connection->last_keepalive_ack(), TimePoint());
}

TEST_F(Liveness, TrafficPutsOffTheIdleTimeoutWhichThenEndsALossyConnection) {
  SimNode& server = cluster.add(
      {.policy = Policy::stateless_server(), .options = "ms_connection_idle_timeout=10"});
  SimNode& client = cluster.add({.type = EntityType::client, .policy = Policy::lossy_client()});
  const ConnectionRef connection = establish(client, server);
  for (int round = 0; round < 3; ++round) {
    simulation.run_for(9s);
    client.send(connection);
    simulation.run_for(9s);
    connection->send_keepalive();
  }
  simulation.run_for(9s);
  EXPECT_TRUE(connection->is_connected());
  simulation.run_for(2s);
  ASSERT_EQ(server.seen().resets.size(), 1U);
  EXPECT_EQ(server.seen().resets.front().code(), Errc::timed_out);
  EXPECT_EQ(client.seen().resets.size(), 1U);
}

TEST_F(Liveness, ASenderIsNotIdleWhileItsMessageCrossesASlowLink) {
  SimNode& sender = cluster.add({.options = "ms_connection_idle_timeout=1"});
  SimNode& receiver = cluster.add();
  const ConnectionRef connection = establish(sender, receiver);
  network.slow_down(sender.host(), receiver.host(), 1000);
  const MessageId id = sender.send(connection, {.data_bytes = 5000});
  simulation.run_for(4s);
  EXPECT_EQ(cluster.oracle.outcome_of(id), std::nullopt);
  cluster.settle(2s);
  EXPECT_EQ(network.dials().size(), 1U);
}

TEST_F(Liveness, AHandshakeThatStallsEndsAtTheReadyTimeoutOnEitherSide) {
  SimNode& dialler = cluster.add({.options = "ms_connection_ready_timeout=5"});
  SimNode& acceptor = cluster.add({.options = "ms_connection_ready_timeout=3"});
  network.hold = [&](SocketEnd&, const WireFrame& frame) {
    return network.dials().size() == 1 && (frame.tag == Tag::hello || frame.tag == Tag::end);
  };
  const ConnectionRef connection = dialler.connect(acceptor);
  const MessageId id = dialler.send(connection);
  simulation.run_for(2900ms);
  EXPECT_EQ(acceptor.messenger().stats().handshakes, 1U);
  simulation.run_for(200ms);
  EXPECT_EQ(acceptor.messenger().stats().handshakes, 0U);
  simulation.run_for(1800ms);
  EXPECT_EQ(faults_of(connection), 0U);
  simulation.run_for(150ms);
  EXPECT_EQ(connection->last_error().code(), Errc::timed_out);
  cluster.settle();
  EXPECT_EQ(acceptor.seen().messages, Ids{id});
}

class AbsentPeer : public SimTest {
 protected:
  AbsentPeer() { absent.kill(0s); }

  SimNode& dialler = cluster.add(client_spec("ms_initial_backoff=1 ms_max_backoff=8"));
  SimNode& absent = cluster.add(server_spec());
};

TEST_F(AbsentPeer, RedialsBackOffWithJitterAndSayWhy) {
  const ConnectionRef connection = dialler.connect(absent);
  ASSERT_TRUE(simulation.run_until([&] { return dialler.seen().refusals.size() == 20; }));
  ASSERT_EQ(network.dials().size(), 20U);
  EXPECT_EQ(dialler.seen().refusals.back().code(), Errc::refused);
  EXPECT_EQ(connection->last_error().code(), Errc::refused);
  EXPECT_EQ(connection->state(), ConnectionState::connecting);

  Duration nominal = 1s;
  std::set<int64_t> capped_waits;
  for (size_t dial = 1; dial < 20; ++dial, nominal = std::min<Duration>(2 * nominal, 8s)) {
    const Duration wait =
        network.dials()[dial]->dialled_at() - network.dials()[dial - 1]->dialled_at();
    EXPECT_GE(wait, nominal / 2) << "before dial " << dial;
    EXPECT_LE(wait, nominal + 1ms) << "before dial " << dial;
    if (nominal == 8s) {
      capped_waits.insert(wait / 100ms);
    }
  }
  EXPECT_GE(capped_waits.size(), 5U);
}

TEST_F(AbsentPeer, SuccessClearsTheBackoff) {
  dialler.send(dialler.connect(absent));
  simulation.run_for(1min);
  SimNode& reborn = cluster.revive(absent.host());
  cluster.settle(9s);
  simulation.run_for(10s);
  const size_t dials = network.dials().size();
  reborn.kill(0s);
  simulation.run_for(1100ms);
  EXPECT_GE(network.dials().size(), dials + 2);
}

TEST_F(AbsentPeer, ADeadlineEndsTheDialsWithAResetWhetherRefusedOrUnanswered) {
  for (size_t round = 0; round < 2; ++round) {
    const ConnectionRef connection = dialler.connect(absent, {.deadline = 25s});
    const MessageId id = dialler.send(connection);
    simulation.run_for(24900ms);
    EXPECT_EQ(dialler.seen().resets.size(), round);
    simulation.run_for(200ms);
    ASSERT_EQ(dialler.seen().resets.size(), round + 1);
    EXPECT_EQ(dialler.seen().resets.back().code(), Errc::timed_out);
    EXPECT_EQ(cluster.oracle.outcome_of(id), Outcome::not_sent);

    const size_t dials = network.dials().size();
    simulation.run_for(1min);
    EXPECT_EQ(network.dials().size(), dials);
    network.block_dials(dialler.host(), absent.host());
  }
}

class Standby : public SimTest {
 protected:
  /// The server's connection to a client that came and went.
  ConnectionRef strand_session(SimNode& server) {
    SimNode& client = cluster.add(client_spec());
    establish(client, server);
    ConnectionRef connection = server.connections().back();
    client.kill(0s);
    simulation.run_for(1s);
    return connection;
  }
};

TEST_F(Standby, BeyondTheLimitTheOldestSessionIsReset) {
  SimNode& server = cluster.add(server_spec("ms_max_standby_sessions=2"));
  const std::vector sessions{strand_session(server), strand_session(server),
                             strand_session(server)};
  EXPECT_EQ(sessions[0]->state(), ConnectionState::closed);
  EXPECT_EQ(sessions[1]->state(), ConnectionState::standby);
  EXPECT_EQ(sessions[2]->state(), ConnectionState::standby);
  ASSERT_EQ(server.seen().resets.size(), 1U);
  EXPECT_EQ(server.seen().resets.front().code(), Errc::over_limit);
  EXPECT_EQ(server.messenger().stats().standby_sessions, 2U);
}

TEST_F(Standby, AServerKeepsItsQueueWithoutDiallingUntilTheTimeout) {
  SimNode& server = cluster.add(server_spec("ms_standby_timeout=100"));
  const MessageId id = server.send(strand_session(server));
  simulation.run_for(98s);
  EXPECT_EQ(cluster.oracle.outcome_of(id), std::nullopt);
  simulation.run_for(2s);
  EXPECT_EQ(cluster.oracle.outcome_of(id), Outcome::not_sent);
  ASSERT_EQ(server.seen().resets.size(), 1U);
  EXPECT_EQ(server.seen().resets.front().code(), Errc::timed_out);
  EXPECT_EQ(network.dials().size(), 1U);
}

}  // namespace
}  // namespace msgr::sim
