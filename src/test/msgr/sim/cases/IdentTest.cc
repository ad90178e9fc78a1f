// How a messenger answers CLIENT_IDENT, and what it makes of sequence numbers.

#include "test/msgr/sim/cases/ScriptTest.h"

namespace msgr::sim {
namespace {

using OnIdent = ScriptTest;

TEST_F(OnIdent, MissingFeaturesAreNamedAndTheSocketStaysOpenForAnotherTry) {
  Policy policy = Policy::stateful_server();
  policy.features_required = 0b111;
  start(policy);
  ScriptSocket socket = introduce({.features = 0b010});
  EXPECT_EQ(socket.expect(Tag::missing_features).word(0), 0b101U);
  EXPECT_TRUE(socket.stays_quiet());
  EXPECT_EQ(seen().accepts, 0U);
  socket.send_ident();
  socket.expect(Tag::server_ident);
}

class BehindNat : public ScriptTest {
 protected:
  static constexpr const char* kOutside = "198.51.100.7";

  std::string host_after_a_dial(const std::string& options) {
    node = &cluster.add({.policy = Policy::lossless_client(), .options = options, .bound = false});
    script.emplace(cluster, *node, 1);
    connection = node->connect_to_script(script->address());
    script->accept().greet(*Address::parse(kOutside)).expect(Tag::client_ident);
    return node->messenger().addresses().at(0).socket.host();
  }
};

TEST_F(BehindNat, AClientDoesNotTakeTheAddressThatItsPeerClaimsToSee) {
  EXPECT_EQ(host_after_a_dial(""), node_address(0).socket.host());
}

TEST_F(BehindNat, NorWhenItIsToldToIgnoreThatClaim) {
  EXPECT_EQ(host_after_a_dial("ms_learn_addr_from_peer=false"), node_address(0).socket.host());
}

TEST_F(OnIdent, ANewPeerGetsACookieAndTheAcceptorDecidesWhatIsLossy) {
  start(Policy::stateful_server());
  const Ident answer = ident_in(introduce({.lossy = true}).expect(Tag::server_ident));
  EXPECT_NE(answer.cookie, 0U);
  EXPECT_FALSE(answer.lossy);
  EXPECT_EQ(seen().accepts, 1U);
}

TEST_F(OnIdent, AClosedConnectionIsNotRevived) {
  start(Policy::stateful_server());
  ScriptSocket old = dial_session();
  node->mark_down(connection);
  old.expect(Tag::end);
  introduce({.global_seq = 11}).expect(Tag::server_ident);
  EXPECT_EQ(seen().remote_resets, 0U);
  EXPECT_NE(node->connections().at(0), connection);
}

TEST_F(OnIdent, AStatelessServerLetsOneAddressHoldSeveralConnections) {
  start(Policy::stateless_server());
  ScriptSocket old = dial_session();
  const Ident answer = ident_in(introduce({.cookie = 0}).expect(Tag::server_ident));
  EXPECT_TRUE(answer.lossy);
  EXPECT_EQ(answer.cookie, 0U);
  EXPECT_TRUE(old.stays_quiet());
  EXPECT_EQ(node->connections().size(), 2U);
}

TEST_F(OnIdent, ARegisteredLossyConnectionIsResetInFavourOfTheNewOne) {
  start(Policy::stateless_registered_server());
  ScriptSocket old = dial_session();
  introduce({.cookie = 0, .global_seq = 11}).expect(Tag::server_ident);
  old.expect(Tag::end);
  ASSERT_EQ(seen().resets.size(), 1U);
  EXPECT_EQ(seen().resets.front().code(), Errc::replaced);
  EXPECT_NE(node->connections().at(0), connection);
}

TEST_F(OnIdent, AnOlderDialThatWasOvertakenIsClosed) {
  start(Policy::stateful_server());
  ScriptSocket stale = script->dial().greet();
  dial_session();
  stale.send_ident({.cookie = 0xdead, .global_seq = 9});
  stale.expect(Tag::end);
  EXPECT_EQ(seen().remote_resets, 0U);
  EXPECT_TRUE(connection->is_connected());
}

TEST_F(OnIdent, ALowerGlobalSeqOnALaterSocketIsARestartedPeer) {
  start(Policy::stateful_server());
  dial_session();
  introduce({.cookie = 0xc2, .global_seq = 1}).expect(Tag::server_ident);
  EXPECT_EQ(seen().remote_resets, 1U);
}

TEST_F(OnIdent, ANewCookieUnderResetcheckDiscardsTheQueueAndKeepsTheHandle) {
  start(Policy::stateful_server());
  ScriptSocket old = dial_session();
  const MessageId id = node->send(connection);
  old.expect(Tag::message);

  ScriptSocket fresh = introduce({.cookie = 0xc2, .global_seq = 11});
  EXPECT_NE(ident_in(fresh.expect(Tag::server_ident)).cookie, session.server_cookie);
  old.expect(Tag::end);
  EXPECT_TRUE(fresh.stays_quiet());
  EXPECT_EQ(cluster.oracle.outcome_of(id), Outcome::unknown);
  EXPECT_EQ(seen().remote_resets, 1U);

  node->send(connection);
  EXPECT_EQ(fresh.expect(Tag::message).seq(), 1U);
  fresh.send_message(1);
  EXPECT_EQ(seen().messages.size(), 2U);
}

TEST_F(OnIdent, ANewCookieWithoutResetcheckReplaysOnceTheDiallerHasConfirmed) {
  start(Policy::lossless_peer());
  ScriptSocket old = dial_session();
  const MessageId id = node->send(connection);
  old.expect(Tag::message);

  ScriptSocket fresh = introduce({.cookie = 0xc2, .global_seq = 11});
  fresh.expect(Tag::server_ident);
  simulation.run_for(1s);
  EXPECT_EQ(fresh.endpoint().peer().count(Tag::message), 0U);
  fresh.send_message(1);
  EXPECT_EQ(fresh.expect(Tag::message).tid(), id);
  EXPECT_EQ(seen().remote_resets, 1U);
}

TEST_F(OnIdent, TheSameCookieIsADiallerThatMissedOurIdent) {
  start(Policy::stateful_server());
  ScriptSocket old = introduce();
  old.expect(Tag::server_ident);
  ASSERT_EQ(seen().accepts, 1U);
  const MessageId id = node->send(node->connections().at(0));
  old.expect(Tag::message);

  ScriptSocket again = introduce({.global_seq = 11});
  again.expect(Tag::server_ident);
  EXPECT_EQ(again.expect(Tag::message).tid(), id);
  old.expect(Tag::end);
  EXPECT_EQ(seen().remote_resets, 0U);
  EXPECT_EQ(node->connections().size(), 1U);
}

TEST_F(OnIdent, ASessionInStandbyTakesTheNewSocket) {
  start(Policy::lossless_peer());
  dial_session().endpoint().cut();
  simulation.run_for(1s);
  ASSERT_EQ(connection->state(), ConnectionState::standby);
  ScriptSocket fresh = introduce({.cookie = 0xc2, .global_seq = 11});
  fresh.expect(Tag::server_ident);
  fresh.send_message(1);
  EXPECT_EQ(seen().messages.size(), 2U);
  EXPECT_EQ(node->connections(), std::vector{connection});
}

TEST_F(OnIdent, OfSeveralDialsThatArriveTogetherTheNewestKeepsTheSession) {
  start(Policy::stateful_server());
  dial_session();
  std::vector<ScriptSocket> sockets;
  while (sockets.size() < 4) {
    sockets.push_back(script->dial().greet());
  }
  uint64_t global_seq = 11;
  for (ScriptSocket& socket : sockets) {
    socket.send_ident({.cookie = 0xc2, .global_seq = global_seq++});
  }
  EXPECT_EQ(seen().remote_resets, 1U);
  for (const ScriptSocket& socket : sockets) {
    EXPECT_EQ(socket.endpoint().peer().open(), &socket == &sockets.back());
  }
  EXPECT_EQ(node->connections(), std::vector{connection});
}

TEST_F(OnIdent, InARaceTheDialOfALowerAddressWins) {
  start(Policy::lossless_peer(), ScriptAddress::lower);
  ScriptSocket theirs = take_dial();
  ScriptSocket ours = introduce();
  ours.expect(Tag::server_ident);
  theirs.expect(Tag::end);
  ours.send_message(1);
  EXPECT_EQ(ours.expect(Tag::message).tid(), first);
}

TEST_F(OnIdent, InARaceAHigherAddressIsToldToWaitAndTheWinnerKeepsDialling) {
  start(Policy::lossless_peer(), ScriptAddress::higher);
  connection = node->connect_to_script(script->address());
  ScriptSocket theirs = script->accept().greet();
  theirs.expect(Tag::client_ident);
  introduce().expect(Tag::wait);

  // With nothing queued it would go to standby, and leave the loser waiting.
  theirs.endpoint().cut();
  script->accept().greet().expect(Tag::client_ident);
}

using OnMessage = ScriptTest;

TEST_F(OnMessage, AGapInSeqIsAcceptedAndAcknowledged) {
  start(Policy::stateful_server());
  ScriptSocket socket = dial_session();
  EXPECT_EQ(socket.expect(Tag::ack).word(0), 1U);
  socket.send_message(7);
  EXPECT_EQ(socket.expect(Tag::ack).word(0), 7U);
  EXPECT_EQ(seen().messages, (Ids{kScriptTid + 1, kScriptTid + 7}));
}

TEST_F(OnMessage, ADuplicateIsDroppedAndReadingGoesOn) {
  start(Policy::stateful_server());
  ScriptSocket socket = dial_session();
  for (const uint64_t seq : {1, 3, 2, 3, 4}) {
    socket.send_message(seq);
  }
  EXPECT_EQ(seen().messages, (Ids{kScriptTid + 1, kScriptTid + 3, kScriptTid + 4}));
  EXPECT_EQ(connection->stats().counters.duplicates_dropped, 3U);
}

TEST_F(OnMessage, AcksAreCumulativeAndMayRideOnAMessage) {
  start(Policy::stateful_server());
  ScriptSocket socket = dial_session();
  const Ids ids = send_many(*node, connection, 3);
  socket.expect(Tag::message);
  socket.expect(Tag::message);
  socket.send_message(2, 2);
  simulation.run_for(100ms);
  EXPECT_EQ(cluster.oracle.outcome_of(ids[0]), Outcome::acknowledged);
  EXPECT_EQ(cluster.oracle.outcome_of(ids[1]), Outcome::acknowledged);
  EXPECT_EQ(cluster.oracle.outcome_of(ids[2]), std::nullopt);
}

TEST_F(OnMessage, AKeepaliveIsEchoed) {
  start(Policy::stateless_server());
  ScriptSocket socket = dial_session();
  socket.send(Tag::keepalive, uint32_t{7}, uint32_t{9});
  EXPECT_EQ(socket.expect(Tag::keepalive_ack).word(0), (uint64_t{9} << 32U) + 7);
}

}  // namespace
}  // namespace msgr::sim
