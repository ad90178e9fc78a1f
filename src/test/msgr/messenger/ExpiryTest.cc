// Messages that their sender gives up: by an expiry, or by withdrawing their tag.

#include <gtest/gtest.h>

#include "test/msgr/messenger/fixture/HookLog.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

/// Sends three messages on a connection that cannot move them, and sees two of them end.
void expect_prompt_ends(const ConnectionRef& connection, const HookLog& log) {
  send(connection, numbered(1), log.tagged(1, connection->now() + 1h));
  const uint64_t held_bytes = connection->stats().send_queue_bytes;
  send(connection, numbered(2), log.tagged(2));
  const TimePoint expiry = connection->now() + 10ms;
  send(connection, numbered(3), log.tagged(3, expiry));
  log.lines.await(2);
  EXPECT_GE(connection->now(), expiry);
  connection->withdraw(2);
  connection->post(log.note("posted"));
  EXPECT_EQ(log.lines.await(5),
            (Lines{"3 not_sent", "unsent 3", "2 not_sent", "unsent 2", "posted"}));
  EXPECT_LE(connection->stats().send_queue_bytes, held_bytes);
}

TEST(Expiry, ComesWhileDialling) {
  HookLog log;
  Node client({.policy = Policy::lossless_client(), .start = Start::manually});
  log.start(client);
  expect_prompt_ends(client->connect_to(EntityType::osd, {unused_address()}), log);
}

TEST(Expiry, ComesInStandby) {
  HookLog log;
  NodeOptions options = osd({Policy::stateful_server()}, 1);
  options.start = Start::manually;
  Node server(options);
  must(server->bind(BindOptions{.addresses = {any_port()}}));
  log.start(server);
  Node client({.policy = Policy::lossless_peer(), .cable = true});
  const ConnectionRef dialled = client.round_trip(client.connect_to(server));
  const ConnectionRef accepted = server.await(Event::accept).connection;
  await(
      [&] { return dialled->stats().send_queue_bytes + accepted->stats().send_queue_bytes == 0; });
  client.cable().cut();
  await_state(accepted, ConnectionState::standby);
  expect_prompt_ends(accepted, log);
  dialled->send_keepalive();
  client.receive_range(1, 2);
}

TEST(Expiry, ComesOnAPausedLoopback) {
  HookLog log;
  Node node({.start = Start::manually});
  log.start(node);
  const ConnectionRef loopback = node->loopback();
  loopback->pause_delivery();
  expect_prompt_ends(loopback, log);
  loopback->resume_delivery();
  node.receive_range(1, 2);
}

TEST(Expiry, ComesBesideAFrozenPeerAndSparesTheMessageThatIsBeingWritten) {
  for (const bool lossy : {true, false}) {
    LoggedPair pair(lossy);
    pair.server.cable().stall(Cable::Sockets::all);
    MessagePtr huge = make_message(kQueued);
    const Buffer megabyte = pattern(kMegabyte, 0);
    for (int i = 0; i < 24; ++i) {
      huge->data.append(megabyte);
    }
    send(pair.dialled, std::move(huge), {.tag = 9});
    await([&] { return pair.dialled->stats().send_stalled; });
    pair.dialled->withdraw(9);
    expect_prompt_ends(pair.dialled, pair.log);
    pair.server.cable().stall(Cable::Sockets::none);
    EXPECT_EQ(pair.server.receive()->data.size(), 24 * kMegabyte);
    pair.server.receive_range(1, 2);
  }
}

TEST(Expiry, InThePastKeepsAMessageOffAReadySocketAndTheLoopback) {
  LoggedPair pair(true);
  for (const ConnectionRef& connection : {pair.dialled, pair.client->loopback()}) {
    for (const TimePoint past : {connection->now(), TimePoint::min()}) {
      const Recorder<Outcome> outcomes;
      send(connection, numbered(1), {.on_outcome = outcomes, .expires_at = past});
      send(connection, numbered(2), {.expires_at = TimePoint::max() - 1ns});
      (connection == pair.dialled ? pair.server : pair.client).receive_range(2, 3);
      EXPECT_EQ(outcomes.first(), Outcome::not_sent);
    }
  }
  EXPECT_EQ(pair.log.lines.all(), Lines{}) << "they had no tag";
}

TEST(Expiry, MakesRoomAndEndsAFlush) {
  Node client({Policy::lossless_client(), "ms_send_queue_bytes=64K"});
  const ConnectionRef connection = client->connect_to(EntityType::osd, {unused_address()});
  send(connection, numbered(1, 100 * kKilobyte), {.tag = 1});
  EXPECT_EQ(connection->send_message(numbered(2)).error.code(), Errc::queue_full);
  connection->withdraw(1);
  client.await(Event::send_room);
  send(connection, numbered(2), {.expires_at = connection->now() + 10ms});
  const Recorder<Error> flushed;
  connection->close_after_flush(flushed);
  EXPECT_FALSE(flushed.first());
}

TEST(Withdraw, OnTheWorkerBeatsTheEndOfTheTurnAndCallsNobodyMeanwhile) {
  LoggedPair pair(true);
  pair.dialled->post([&] {
    send(pair.dialled, numbered(1), pair.log.tagged(7));
    send(pair.dialled, numbered(2), pair.log.tagged(7));
    send(pair.dialled, numbered(3));
    pair.dialled->withdraw(0);
    pair.dialled->withdraw(7);
    pair.log.lines("returned");
    send(pair.dialled, numbered(4), {.tag = 7});
    pair.dialled->post(pair.log.note("posted"));
  });
  pair.server.receive_range(3, 5);
  EXPECT_EQ(pair.log.lines.await(6),
            (Lines{"returned", "7 not_sent", "unsent 7", "7 not_sent", "unsent 7", "posted"}));
}

TEST(Withdraw, AndExpiryKeepAWrittenMessageFromBeingReplayed) {
  LoggedPair pair(false);
  pair.client.cable().black_hole();
  const Recorder<Outcome> kept;
  send(pair.dialled, numbered(1), {kept});
  send(pair.dialled, numbered(100), pair.log.tagged(100));
  send(pair.dialled, numbered(2), {kept});
  const TimePoint expiry = pair.dialled->now() + 20ms;
  send(pair.dialled, numbered(101), {.expires_at = expiry});
  await_flush(pair.dialled);
  pair.dialled->withdraw(100);
  await_flush(pair.dialled);
  await([&] { return pair.dialled->now() > expiry; });
  EXPECT_EQ(pair.log.lines.all(), Lines{}) << "its socket is still alive";

  pair.client.cable().cut();
  EXPECT_EQ(pair.log.lines.first(), "100 unknown");
  send(pair.dialled, numbered(3), {kept});
  const Recorder<Error> flushed;
  pair.dialled->close_after_flush(flushed);
  pair.server.receive_range(1, 4);
  EXPECT_FALSE(flushed.first());
  EXPECT_EQ(kept.all(), std::vector(3, Outcome::acknowledged));
  EXPECT_EQ(pair.log.lines.all(), (Lines{"100 unknown", "close"}));
}

TEST(Withdraw, EndsAReplayWhileThePeerIsAway) {
  LoggedPair pair(false);
  pair.client.cable().black_hole();
  send(pair.dialled, numbered(1), pair.log.tagged(1));
  await_flush(pair.dialled);
  pair.dialled->withdraw(1);
  await_flush(pair.dialled);
  pair.server.stop();
  pair.client.cable().cut();
  EXPECT_EQ(pair.log.lines.await(1), Lines{"1 unknown"});
  EXPECT_EQ(pair.dialled->stats().send_queue_bytes, 0U);
}

}  // namespace
}  // namespace msgr::test
