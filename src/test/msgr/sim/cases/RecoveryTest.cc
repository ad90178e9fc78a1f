// Lost acks, restarts, and sends that race with a close.

#include "test/msgr/sim/cases/SimTest.h"
#include "test/msgr/sim/scenario/Scenario.h"

namespace msgr::sim {
namespace {

class Recovery : public SimTest {
 protected:
  /// Messages that arrive, but whose acks do not.
  Ids send_unacknowledged(SimNode& from, const ConnectionRef& connection, size_t count,
                          const Letter& letter = {}) {
    latest_dial().peer().lose_after(0);
    Ids ids = send_many(from, connection, count, letter);
    simulation.run_for(100ms);
    EXPECT_EQ(cluster.oracle.outcome_of(ids.front()), std::nullopt);
    return ids;
  }

  void expect_outcomes(const Ids& ids, Outcome outcome) {
    for (const MessageId id : ids) {
      EXPECT_EQ(cluster.oracle.outcome_of(id), outcome) << "m" << id;
    }
  }
};

TEST_F(Recovery, AHundredMessagesWhoseAcksWereLostAreNotDispatchedAgain) {
  SimNode& sender = cluster.add();
  SimNode& receiver = cluster.add();
  const ConnectionRef connection = establish(sender, receiver);
  const Ids ids = send_unacknowledged(sender, connection, 100);
  ASSERT_EQ(receiver.seen().messages.size(), 101U);

  latest_dial().cut();
  cluster.settle();
  expect_outcomes(ids, Outcome::acknowledged);
  EXPECT_EQ(receiver.seen().messages.size(), 101U);
  EXPECT_EQ(connection->stats().counters.messages_replayed, 0U);
}

TEST_F(Recovery, WithResetcheckARestartEndsWhatWasWrittenAsUnknownAndTheRestAsNotSent) {
  SimNode& client = cluster.add(client_spec());
  SimNode& server = cluster.add(server_spec());
  const ConnectionRef connection = establish(client, server);
  const SessionId session = connection->session();
  const Ids written = send_unacknowledged(client, connection, 3);
  latest_dial().cut();
  server.kill(0s);
  simulation.run_for(10ms);
  const Ids queued = send_many(client, connection, 3);

  const SimNode& reborn = cluster.revive(server.host());
  cluster.settle();
  expect_outcomes(written, Outcome::unknown);
  expect_outcomes(queued, Outcome::not_sent);
  EXPECT_EQ(client.seen().remote_resets, 1U);
  EXPECT_NE(connection->session(), session);

  const Ids fresh = send_many(client, connection, 1);
  cluster.settle();
  EXPECT_EQ(reborn.seen().messages, fresh);
}

TEST_F(Recovery, WithoutResetcheckTheNextLifeGetsWhatWasUnacknowledged) {
  SimNode& sender = cluster.add();
  SimNode& receiver = cluster.add();
  const ConnectionRef connection = establish(sender, receiver);
  const Ids ids = send_unacknowledged(sender, connection, 3);
  receiver.kill(std::nullopt);

  SimNode& reborn = cluster.revive(receiver.host());
  establish(reborn, sender);
  EXPECT_EQ(reborn.seen().messages, ids);
  expect_outcomes(ids, Outcome::acknowledged);
  EXPECT_EQ(sender.seen().remote_resets, 1U);
}

TEST_F(Recovery, ARestartIsReportedBehindWhatWasReceivedBeforeIt) {
  SimNode& sender = cluster.add();
  SimNode& receiver = cluster.add({.policy = Policy::lossless_peer_reuse()});
  const ConnectionRef connection = establish(sender, receiver);
  receiver.pause_in_next_handler();
  send_many(sender, connection, 5);
  simulation.run_for(100ms);
  ASSERT_EQ(receiver.seen().messages.size(), 2U);

  sender.kill(0s);
  SimNode& reborn = cluster.revive(sender.host());
  reborn.send(reborn.connect(receiver));
  simulation.run_for(100ms);
  EXPECT_EQ(receiver.seen().remote_resets, 0U);
  receiver.resume();
  cluster.settle();
  EXPECT_EQ(receiver.seen().messages.size(), 7U);
  EXPECT_EQ(receiver.seen().remote_resets, 1U);
}

TEST_F(Recovery, AReplyTiedToItsRequestNeverReachesTheNextLife) {
  SimNode& asker = cluster.add();
  SimNode& answerer = cluster.add();
  answerer.hold_messages();
  const MessageId request = asker.send(asker.connect(answerer), {.wants_reply = true});
  cluster.settle();
  asker.kill(0s);
  simulation.run_for(10ms);
  network.block_dials(answerer.host(), asker.host());
  answerer.release_messages();

  SimNode& reborn = cluster.revive(asker.host());
  establish(reborn, answerer);
  EXPECT_EQ(cluster.oracle.outcome_of(request + 1), Outcome::not_sent);
  EXPECT_EQ(reborn.seen().messages, Ids{});
}

TEST_F(Recovery, APeersMarkDownLooksLikeARestart) {
  SimNode& one = cluster.add();
  SimNode& other = cluster.add();
  const ConnectionRef connection = establish(one, other);
  other.mark_down(other.connections().front());
  simulation.run_for(10ms);
  connection->send_keepalive();
  simulation.run_for(10ms);
  EXPECT_EQ(one.seen().remote_resets, 1U);
  EXPECT_EQ(other.seen().remote_resets, 0U);
  EXPECT_TRUE(connection->is_connected());
}

TEST_F(Recovery, ALocalClientKeepsItsNameAfterItHasLearntItsHostsAddress) {
  NodeSpec daemon = server_spec();
  daemon.binding = Binding::wildcard;
  SimNode& near = cluster.add(daemon);
  SimNode& far = cluster.add(daemon);
  NodeSpec guest = client_spec();
  guest.bound = false;
  guest.guest_on = near.host();
  SimNode& client = cluster.add(guest);
  const Address local{loopback_address(near.address().socket.port())};

  const ConnectionRef first = client.connect_at(near, {local});
  client.send(first);
  cluster.settle();
  establish(client, far);
  client.mark_down(first);
  client.send(client.connect_at(near, {local}));
  cluster.settle();
  EXPECT_EQ(near.messenger().connections().size(), 1U);
  EXPECT_EQ(near.seen().remote_resets, 1U);
}

TEST_F(Recovery, ACloseAskedForWhileTheConnectionIsEndingCompletesAfterItsReset) {
  SimNode& client = cluster.add({.type = EntityType::client, .policy = Policy::lossy_client()});
  const ConnectionRef connection =
      establish(client, cluster.add({.policy = Policy::stateless_server()}));
  // The fault finds the message in the mailbox, so its outcome is the last thing before the reset.
  latest_dial().cut();
  client.send(connection);
  std::optional<size_t> resets_at_completion;
  client.in_next_callback([&](const ConnectionRef& ending) {
    EXPECT_EQ(client.seen().resets.size(), 0U);
    ending->close_after_flush(
        [&](const Error&) { resets_at_completion = client.seen().resets.size(); });
  });
  simulation.run_for(1s);
  EXPECT_EQ(resets_at_completion, 1U);
}

TEST(SendAgainstClose, EachAcceptedMessageGetsOneTrueOutcomeWheneverTheCloseLands) {
  std::map<Outcome, int> outcomes;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Cluster cluster(seed, traces_wanted());
    SimNode& sender = cluster.add();
    ConnectionRef connection = sender.connect(cluster.add());
    cluster.simulation.after(seed * 5us, [&] { sender.mark_down(connection); });
    Ids ids;
    while (const MessageId id = sender.send(connection)) {
      ids.push_back(id);
      cluster.simulation.run_for(10us);
    }
    connection.reset();
    ASSERT_EQ(cluster.finish(), "") << "seed " << seed;
    for (const MessageId id : ids) {
      ++outcomes[cluster.oracle.outcome_of(id).value()];
    }
  }
  EXPECT_EQ(outcomes.size(), 3U) << "the closes should land before, during and after a send";
}

TEST(Simulator, ASeedRunsTheSameWayEachTime) {
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    EXPECT_EQ(run_scenario(seed).fingerprint, run_scenario(seed).fingerprint) << "seed " << seed;
  }
}

}  // namespace
}  // namespace msgr::sim
