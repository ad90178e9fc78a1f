// Who connects to whom, and what ends a lossy connection.

#include <gtest/gtest.h>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

TEST(Policy, IsChosenByThePeersTypeAndTheAcceptingEndDecidesLossiness) {
  Node server(osd());
  server->set_policy(EntityType::mds, Policy::stateful_server());
  EXPECT_FALSE(server->policy(EntityType::mds).lossy);
  EXPECT_TRUE(server->policy(EntityType::client).lossy);

  Node client({Policy::lossless_client()});
  Node mds({.policy = Policy::lossless_client(), .messenger = {.name = {EntityType::mds, 0}}});
  EXPECT_TRUE(client.round_trip(client.connect_to(server))->info().lossy);
  EXPECT_FALSE(mds.round_trip(mds.connect_to(server))->info().lossy);
  EXPECT_TRUE(server.await(Event::accept, 1).connection->info().lossy);
  EXPECT_FALSE(server.await(Event::accept, 2).connection->info().lossy);
}

TEST(Policy, ALossyClientOfAStatefulServerLosesNothing) {
  Pair pair(osd({Policy::stateful_server()}), {.policy = Policy::lossy_client(), .cable = true});
  EXPECT_FALSE(pair.dialled->info().lossy);
  pair.client.cable().cut_after_sending(1000);
  send_range(pair.dialled, 0, 20, 100);
  pair.server.receive_range(0, 20, 100);
}

TEST(Policy, AFaultEndsALossyConnectionAtBothEndsWithItsReason) {
  Pair pair = lossy_pair();
  pair.client.cable().cut();
  const Record reset = pair.client.await(Event::reset);
  EXPECT_EQ(reset.connection, pair.dialled);
  EXPECT_EQ(reset.reason.code(), Errc::connection_lost);
  EXPECT_EQ(pair.dialled->last_error().message(), reset.reason.message());
  EXPECT_EQ(pair.dialled->state(), ConnectionState::closed);
  EXPECT_EQ(pair.server.await(Event::reset).connection, pair.accepted);
  EXPECT_TRUE(pair.server->connections().empty());

  EXPECT_NE(pair.client.round_trip(pair.client.connect_to(pair.server)), pair.dialled);
  EXPECT_EQ(pair.client.count(Event::reset), 1U);
}

TEST(Policy, AServerNeverDials) {
  Node target(osd());
  Node server(osd({Policy::stateless_server()}, 1));
  const ConnectionRef connection = server.connect_to(target);
  EXPECT_EQ(connection->state(), ConnectionState::closed);
  EXPECT_TRUE(mentions(connection->last_error(), "policy"));
}

TEST(Policy, ARegisteringServerReplacesAClientsOldConnectionAndAStatelessOneKeepsBoth) {
  for (const bool registers : {true, false}) {
    Pair pair(osd({registers ? Policy::stateless_registered_server() : Policy::stateless_server()}),
              osd({}, 1));
    Node twin(osd({.public_addresses = pair.client->addresses()}, 1));
    twin.round_trip(twin.connect_to(pair.server));
    if (registers) {
      const Record reset = pair.server.await(Event::reset);
      EXPECT_EQ(reset.connection, pair.accepted);
      EXPECT_EQ(reset.reason.code(), Errc::replaced);
    } else {
      pair.client.round_trip(pair.dialled);
    }
    EXPECT_EQ(pair.server->connections().size(), registers ? 1U : 2U);
  }
}

TEST(Dial, OnePeerHasOneConnectionApartFromAnonymousOnes) {
  Pair pair(osd({Policy::stateless_registered_server()}));
  EXPECT_EQ(pair.client.connect_to(pair.server), pair.dialled);
  const ConnectionRef one = pair.client.connect_to(pair.server, {.anonymous = true});
  const ConnectionRef other = pair.client.connect_to(pair.server, {.anonymous = true});
  EXPECT_NE(one, other);
  EXPECT_EQ(pair.client->connections().size(), 3U);

  pair.client->mark_down(pair.server->addresses());
  EXPECT_EQ(pair.dialled->state(), ConnectionState::closed);
  pair.client.round_trip(one);
  one->mark_down();
  pair.client.round_trip(other);
  EXPECT_NE(pair.client.connect_to(pair.server), other);
}

TEST(Dial, DroppingTheHandleLeavesTheConnectionOpen) {
  Node server(osd());
  Node client;
  send(client.connect_to(server), numbered(1, 10, kEcho));
  client.receive_range(1, 2, 10);
}

TEST(Dial, IsRefusedUntilTheServerAppearsAndThenDelivers) {
  const Address address = unused_address();
  Node client;
  const ConnectionRef connection = client->connect_to(EntityType::osd, address);
  send_range(connection, 0, 5);
  const Record refusal = client.await(Event::refused, 3);
  EXPECT_EQ(refusal.connection, connection);
  EXPECT_EQ(refusal.reason.code(), Errc::refused);
  EXPECT_TRUE(mentions(refusal.reason, address.socket.to_string()));
  EXPECT_EQ(connection->state(), ConnectionState::connecting);
  EXPECT_EQ(connection->last_error().code(), Errc::refused);

  Node server(osd({.policy = Policy::stateless_server(), .address = address}));
  server.receive_range(0, 5);
  EXPECT_EQ(client.count(Event::reset), 0U);
}

TEST(Dial, GivesUpAtItsDeadline) {
  Node server(osd({.policy = Policy::stateful_server(), .cable = true}));
  server.cable().stall(Cable::Sockets::all);
  Node client({Policy::lossless_client()});
  const Recorder<Outcome> outcomes;
  const TimePoint start = std::chrono::steady_clock::now();
  send(client.connect_to(server, {.deadline = 2s}), numbered(1), {outcomes});
  EXPECT_EQ(client.await(Event::reset).reason.code(), Errc::timed_out);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 2s);
  EXPECT_EQ(outcomes.first(), Outcome::not_sent);
}

TEST(Dial, AHandshakeThatStallsTimesOutAtEitherEnd) {
  Node server(osd({Policy::stateless_server(), "ms_connection_ready_timeout=50ms"}));
  Node client({.cable = true});
  client.cable().stall(Cable::Sockets::all);
  client.connect_to(server);
  await([&] { return server.logged("ms_connection_ready_timeout"); });

  Node deaf(osd({.cable = true}));
  deaf.cable().stall(Cable::Sockets::all);
  Node hasty({.options = "ms_connection_ready_timeout=50ms"});
  const ConnectionRef connection = hasty.connect_to(deaf);
  await([&] { return connection->stats().counters.faults >= 2; });
  EXPECT_EQ(connection->last_error().code(), Errc::timed_out);
}

TEST(Dial, AnotherTypeOfDaemonEndsItUnlessAnyWillDo) {
  Node server(osd());
  Node client;
  client->connect_to(EntityType::mon, server.address());
  const Error reason = client.await(Event::reset).reason;
  EXPECT_EQ(reason.code(), Errc::wrong_peer);
  EXPECT_TRUE(mentions(reason, "osd"));
  client.round_trip(client->connect_to(EntityType::any, server.address()));
}

TEST(Dial, AnotherNonceNeverConnects) {
  Node server(osd());
  Node client;
  Address stale = server.address();
  ++stale.nonce;
  const ConnectionRef connection = client->connect_to(EntityType::osd, stale);
  await([&] { return static_cast<bool>(connection->last_error()); });
  EXPECT_EQ(client.count(Event::fast_connect), 0U);
  EXPECT_EQ(server.count(Event::fast_accept), 0U);
}

TEST(Dial, AMissingFeatureIsRefusedAndTheSharedOnesAreReported) {
  Node server(osd({{.server = true, .features_supported = 0b0111, .features_required = 0b0100}}));
  Node lacking({{.features_supported = 0b1011}});
  lacking.connect_to(server);
  EXPECT_EQ(lacking.await(Event::refused, 2).reason.code(), Errc::missing_features);
  EXPECT_EQ(server.count(Event::fast_accept), 0U);

  Node able({{.features_supported = 0b1101}});
  EXPECT_EQ(able.round_trip(able.connect_to(server))->info().features, 0b0101U);
  EXPECT_EQ(server.await(Event::accept).connection->info().features, 0b0101U);
}

TEST(Dial, AFullServerRefusesUntilThereIsRoom) {
  Pair pair(osd({Policy::stateless_server(), "ms_max_connections=1"}));
  Node late;
  const ConnectionRef connection = late.connect_to(pair.server);
  EXPECT_EQ(late.await(Event::refused).reason.code(), Errc::over_limit);
  pair.client.round_trip(pair.dialled)->mark_down();
  late.round_trip(connection);
}

TEST(Liveness, AKeepaliveIsAnswered) {
  Pair pair;
  EXPECT_EQ(pair.dialled->last_keepalive_ack(), TimePoint());
  const TimePoint before = std::chrono::steady_clock::now();
  pair.dialled->send_keepalive();
  await([&] { return pair.dialled->last_keepalive_ack() >= before; });
}

TEST(Liveness, AnIdleConnectionTimesOut) {
  Pair pair(osd({Policy::stateless_server(), "ms_connection_idle_timeout=200ms"}));
  const Error reason = pair.server.await(Event::reset).reason;
  EXPECT_EQ(reason.code(), Errc::timed_out);
  EXPECT_TRUE(mentions(reason, "ms_connection_idle_timeout"));
  pair.client.await(Event::reset);
}

TEST(Liveness, HeartbeatsTellASilentPeerFromAnIdleOrPausedOne) {
  const std::string options = "ms_heartbeat_timeout=1.5";
  Node server(osd({Policy::stateless_server(), options}));
  Node alive({.options = options});
  Node dying({.options = options, .cable = true});
  const ConnectionRef idle = alive.round_trip(alive.connect_to(server));
  const ConnectionRef paused = alive.round_trip(alive.connect_to(server, {.anonymous = true}));
  const ConnectionRef pausing = server.await(Event::accept, 2).connection;
  pausing->pause_delivery();
  send_range(paused, 0, 4, kMegabyte);
  dying.round_trip(dying.connect_to(server));
  dying.cable().black_hole();

  const Record reset = server.await(Event::reset);
  EXPECT_EQ(reset.connection, server.await(Event::accept, 3).connection);
  EXPECT_EQ(reset.reason.code(), Errc::timed_out);
  EXPECT_TRUE(mentions(reset.reason, "ms_heartbeat_timeout"));
  alive.round_trip(idle);
  pausing->resume_delivery();
  server.receive_range(0, 4, kMegabyte);
}

}  // namespace
}  // namespace msgr::test
