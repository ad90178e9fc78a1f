// Promises of the manual, in the corners where they are hardest to keep.

#include <gtest/gtest.h>

#include <atomic>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

TEST(Guarantee, AGarbledBannerDoesNotEndASession) {
  constexpr uint64_t kBannerBytes = 26;
  Pair pair = lossless_pair("ms_connection_ready_timeout=2");
  for (uint64_t offset = 0; offset < kBannerBytes; ++offset) {
    // A longer banner only makes the dialler wait for its timeout.
    if (offset != 8 && offset != 9) {
      pair.client.cable().stall(Cable::Sockets::all);
      pair.client.cable().cut();
      pair.client.cable().corrupt_after_receiving(offset);
      pair.client.cable().stall(Cable::Sockets::none);
    }
    send(pair.dialled, numbered(offset));
    pair.server.receive_range(offset, offset + 1);
  }
  EXPECT_EQ(pair.client.count(Event::reset) + pair.server.count(Event::remote_reset), 0U);
}

TEST(Guarantee, OneGarbledBannerDoesNotEndALosslessDial) {
  Node server(osd({Policy::stateful_server()}));
  Node client({.policy = Policy::lossless_client(), .cable = true});
  client.cable().corrupt_after_receiving(0);
  client.round_trip(client.connect_to(server));
  EXPECT_GE(client.counters().faults, 1U);
}

TEST(Guarantee, AFlushThatSucceedsHasDeliveredEverySendThatRacedWithIt) {
  Node node({.options = "ms_send_queue_bytes=16K"});
  node.set_hooks({.message = [](MessagePtr& message) { message.reset(); }});
  for (int round = 0; round < 150; ++round) {
    const ConnectionRef connection = node->loopback();
    std::atomic<int> owed = 0;
    const auto keep_sending = [&] {
      for (Errc code = Errc::ok; code != Errc::closed;) {
        ++owed;
        const auto on_outcome = [&](Outcome outcome) {
          owed -= outcome == Outcome::acknowledged ? 1 : 0;
        };
        code = connection->send_message(make_message(kFast), {on_outcome}).error.code();
        owed -= code == Errc::ok ? 0 : 1;
      }
    };
    {
      const std::jthread sender(keep_sending);
      const Recorder<Error> flushed;
      connection->post_after(std::chrono::microseconds(300),
                             [&] { connection->close_after_flush(flushed); });
      ASSERT_FALSE(flushed.first());
    }
    ASSERT_EQ(owed, 0) << "round " << round;
  }
}

TEST(Guarantee, ATypeHasOneThrottleHoweverOftenItsPolicyIsSet) {
  Policy policy = Policy::stateless_server();
  policy.throttle_messages = 2;
  Node server(osd({policy}));
  const Node client;
  for (size_t round = 1; round <= 4; ++round) {
    round % 2 == 0 ? server->set_policy(EntityType::client, policy)
                   : server->set_default_policy(policy);
    send_range(client.connect_to(server, {.anonymous = true}), 0, 3, 0, kFast);
    const ConnectionRef accepted = server.await(Event::accept, round).connection;
    await([&] { return accepted->stats().waiting_for == "throttle_messages"; });
    EXPECT_EQ(server.unread(), 2U);
  }
  policy.throttle_messages = 12;
  server->set_policy(EntityType::client, policy);
  server.await(Event::message, 12);
}

TEST(Guarantee, APeerThatIsOverAnApplicationsLimitKeepsItsSessionAndReturns) {
  std::atomic<bool> full = true;
  Pair pair = lossless_pair();
  pair.server.set_hooks({.authorize = [&full](const ConnectionInfo&) {
    return full ? Error(Errc::over_limit, "too many of yours") : Error();
  }});
  pair.client.cable().cut();
  send(pair.dialled, numbered(1));
  const Error reason = pair.client.await(Event::refused).reason;
  EXPECT_EQ(reason.code(), Errc::over_limit);
  EXPECT_TRUE(mentions(reason, "too many of yours"));
  full = false;
  pair.server.receive_range(1, 2);
}

TEST(Guarantee, ADeadlineHoldsForAConnectionThatExistsAndAskingAgainDoesNotPutItOff) {
  const Node client(
      {.policy = Policy::lossless_client(), .options = "ms_initial_backoff=1h ms_max_backoff=1h"});
  const Address nowhere = unused_address();
  const ConnectionRef connection = client->connect_to(EntityType::osd, nowhere);
  client.await(Event::refused);
  await([&] {
    return client->connect_to(EntityType::osd, nowhere,
                              {.deadline = std::chrono::milliseconds(200)}) != connection;
  });
  const Record reset = client.await(Event::reset);
  EXPECT_EQ(reset.connection, connection);
  EXPECT_EQ(reset.reason.code(), Errc::timed_out);
}

}  // namespace
}  // namespace msgr::test
