// How a messenger answers RECONNECT, and how it takes each answer to its own.

#include "test/msgr/sim/cases/ScriptTest.h"

namespace msgr::sim {
namespace {

using OnReconnect = ScriptTest;

TEST_F(OnReconnect, AnUnknownSessionGetsAFullResetAndMayStartAfreshOnTheSocket) {
  start(Policy::lossless_peer());
  ScriptSocket socket = resume({.client_cookie = 1, .server_cookie = 2});
  EXPECT_EQ(socket.expect(Tag::reset).describe(), "RESET full");
  socket.send_ident();
  socket.expect(Tag::server_ident);
}

TEST_F(OnReconnect, AClosedSessionGetsAFullReset) {
  start(Policy::stateful_server());
  dial_session();
  node->mark_down(connection);
  EXPECT_EQ(resume(session).expect(Tag::reset).describe(), "RESET full");
}

TEST_F(OnReconnect, AnotherCookieGetsAFullResetUnderResetcheck) {
  start(Policy::stateful_server());
  dial_session();
  ++session.client_cookie;
  EXPECT_EQ(resume(session).expect(Tag::reset).describe(), "RESET full");
  EXPECT_TRUE(connection->is_connected());
}

TEST_F(OnReconnect, AnotherCookieGetsAPartialResetWithoutResetcheck) {
  start(Policy::lossless_peer());
  dial_session();
  ++session.client_cookie;
  EXPECT_EQ(resume(session).expect(Tag::reset).describe(), "RESET partial");
}

TEST_F(OnReconnect, ASessionWhoseServerIdentNeverArrivedGetsAPartialReset) {
  start(Policy::lossless_peer_reuse());
  take_dial();
  EXPECT_EQ(resume(session).expect(Tag::reset).describe(), "RESET partial");
}

TEST_F(OnReconnect, ASessionMadeFromALeftoverIdentCannotTakeOverTheOriginal) {
  start(Policy::lossless_peer());
  dial_session();
  ++session.server_cookie;
  EXPECT_EQ(resume(session).expect(Tag::reset).describe(), "RESET partial");
  EXPECT_TRUE(connection->is_connected());
}

TEST_F(OnReconnect, AnOldGlobalSeqIsToldTheStoredOneAndMayTryAgain) {
  start(Policy::stateful_server());
  dial_session();
  session.global_seq = Ident().global_seq - 1;
  ScriptSocket socket = resume(session);
  EXPECT_EQ(socket.expect(Tag::retry_global).word(0), Ident().global_seq);
  session.global_seq += 2;
  socket.send_reconnect(session);
  socket.expect(Tag::reconnect_ok);
}

TEST_F(OnReconnect, AnOldConnectSeqIsToldTheStoredOneAndMayTryAgain) {
  start(Policy::stateful_server());
  dial_session();
  session.connect_seq = 5;
  resume(session).expect(Tag::reconnect_ok);
  session.connect_seq = 4;
  ScriptSocket socket = resume(session);
  EXPECT_EQ(socket.expect(Tag::retry).word(0), 5U);
  session.connect_seq = 6;
  socket.send_reconnect(session);
  socket.expect(Tag::reconnect_ok);
}

TEST_F(OnReconnect, InARaceAHigherAddressIsToldToWait) {
  start(Policy::lossless_peer(), ScriptAddress::higher);
  ScriptSocket theirs = take_redial();
  resume(session).expect(Tag::wait);
  EXPECT_TRUE(theirs.stays_quiet());
}

TEST_F(OnReconnect, TheLoserOfARaceCannotDisplaceTheWinnerByArrivingLate) {
  start(Policy::lossless_peer(), ScriptAddress::higher);
  ScriptSocket theirs = take_redial();
  theirs.send(Tag::reconnect_ok, uint64_t{0});
  theirs.expect(Tag::message);
  EXPECT_EQ(resume(session).expect(Tag::retry).word(0), 1U);
  EXPECT_TRUE(connection->is_connected());
}

TEST_F(OnReconnect, InARaceTheDialOfALowerAddressWins) {
  start(Policy::lossless_peer(), ScriptAddress::lower);
  ScriptSocket theirs = take_redial();
  EXPECT_EQ(resume(session).expect(Tag::reconnect_ok).word(0), 1U);
  theirs.expect(Tag::end);
}

TEST_F(OnReconnect, TheSessionMovesToTheNewSocketAndReplaysWhatThePeerLacks) {
  start(Policy::stateful_server());
  ScriptSocket old = dial_session();
  const Ids ids = send_many(*node, connection, 3);
  old.expect(Tag::message);
  session.received_seq = 1;
  ScriptSocket socket = resume(session);
  EXPECT_EQ(socket.expect(Tag::reconnect_ok).word(0), 1U);
  for (const uint64_t seq : {2, 3}) {
    const WireFrame replay = socket.expect(Tag::message);
    EXPECT_EQ(replay.seq(), seq);
    EXPECT_EQ(replay.tid(), ids[seq - 1]);
  }
  EXPECT_EQ(seen().accepts, 2U);
  EXPECT_EQ(cluster.oracle.outcome_of(ids[0]), Outcome::acknowledged);
  EXPECT_FALSE(old.endpoint().peer().open());
}

using OnAnswer = ScriptTest;

TEST_F(OnAnswer, ARedialOffersTheSessionAndSendsNothingUntilItIsAnswered) {
  start(Policy::lossless_client());
  ScriptSocket socket = take_redial();
  EXPECT_EQ(offered.client_cookie, session.client_cookie);
  EXPECT_EQ(offered.server_cookie, session.server_cookie);
  EXPECT_EQ(offered.connect_seq, 1U);
  EXPECT_EQ(offered.received_seq, 1U);
  connection->send_keepalive();
  EXPECT_TRUE(socket.stays_quiet());
}

TEST_F(OnAnswer, RetryRaisesTheConnectSeq) {
  start(Policy::lossless_client());
  ScriptSocket socket = take_redial();
  socket.send(Tag::retry, uint64_t{41});
  EXPECT_EQ(Resumption::from(socket.expect(Tag::reconnect)).connect_seq, 42U);
}

TEST_F(OnAnswer, RetryGlobalRaisesTheGlobalSeq) {
  start(Policy::lossless_client());
  ScriptSocket socket = take_redial();
  socket.send(Tag::retry_global, offered.global_seq + 1000);
  EXPECT_EQ(Resumption::from(socket.expect(Tag::reconnect)).global_seq, offered.global_seq + 1001);
}

TEST_F(OnAnswer, APartialResetKeepsTheQueueAndTheCookie) {
  start(Policy::lossless_peer());
  ScriptSocket socket = take_redial();
  socket.send(Tag::reset, false);
  EXPECT_EQ(ident_in(socket.expect(Tag::client_ident)).cookie, session.client_cookie);
  socket.send_ident();
  EXPECT_EQ(socket.expect(Tag::message).tid(), first);
  socket.send_message(1);
  EXPECT_EQ(seen().messages.size(), 2U);
}

TEST_F(OnAnswer, UnderResetcheckEvenAPartialResetKeepsOldMessagesFromTheNextLife) {
  start(Policy::lossless_peer_reuse());
  ScriptSocket socket = take_redial();
  socket.send(Tag::reset, false);
  socket.expect(Tag::client_ident);
  socket.send_ident();
  EXPECT_TRUE(socket.stays_quiet());
  EXPECT_EQ(cluster.oracle.outcome_of(first), Outcome::unknown);
  EXPECT_EQ(seen().remote_resets, 1U);
}

TEST_F(OnAnswer, AFullResetDiscardsTheQueueAndStartsAgainUnderTheSameCookie) {
  start(Policy::lossless_client());
  ScriptSocket socket = take_redial();
  socket.send(Tag::reset, true);
  EXPECT_EQ(ident_in(socket.expect(Tag::client_ident)).cookie, session.client_cookie);
  socket.send_ident();
  EXPECT_EQ(seen().remote_resets, 1U);
  EXPECT_EQ(cluster.oracle.outcome_of(first), Outcome::unknown);
  const MessageId id = node->send(connection);
  const WireFrame next = socket.expect(Tag::message);
  EXPECT_EQ(next.tid(), id);
  EXPECT_EQ(next.seq(), 1U);
}

TEST_F(OnAnswer, ReconnectOkAcknowledgesWhatThePeerHasAndTheRestFollows) {
  start(Policy::lossless_client());
  ScriptSocket socket = take_redial();
  const MessageId second = node->send(connection);
  socket.send(Tag::reconnect_ok, uint64_t{1});
  EXPECT_EQ(socket.expect(Tag::message).tid(), second);
  EXPECT_EQ(seen().connects, 2U);
  EXPECT_EQ(cluster.oracle.outcome_of(first), Outcome::acknowledged);
}

TEST_F(OnAnswer, WaitClosesTheSocketAndPutsOffTheNextDial) {
  start(Policy::lossless_peer());
  ScriptSocket socket = take_redial();
  socket.send(Tag::wait);
  socket.expect(Tag::end);
  simulation.run_for(7s);  // The maximum backoff is 15 s, less up to half for jitter.
  EXPECT_FALSE(script->was_dialled());
  simulation.run_for(9s);
  EXPECT_TRUE(script->was_dialled());
}

TEST_F(OnAnswer, MissingFeaturesAreReportedAndTheDialIsRepeated) {
  start(Policy::lossless_client());
  take_dial().send(Tag::missing_features, uint64_t{1} << 62U);
  script->accept().greet().expect(Tag::client_ident);
  ASSERT_EQ(seen().refusals.size(), 1U);
  EXPECT_EQ(seen().refusals.front().code(), Errc::missing_features);
}

}  // namespace
}  // namespace msgr::sim
