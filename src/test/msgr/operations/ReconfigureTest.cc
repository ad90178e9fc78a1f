#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

void set(const Node& node, std::string_view name, std::string_view value) {
  must(node->set_option(name, value));
}

void await_waiting_for(const ConnectionRef& connection, std::string_view limit) {
  await([&] { return connection->stats().waiting_for == limit; });
}

TEST(Reconfigure, IsAllOrNothingAndNamesWhatNeedsARestart) {
  const Node node;
  Config wanted = node->config();
  must(wanted.set("ms_max_backoff", "7"));
  must(wanted.set("ms_aligned_data_bytes", "4096"));  // The same as its default, 4K.
  Config refused = wanted;
  must(refused.set("ms_crc_data", "false"));
  must(refused.set("ms_async_op_threads", "9"));
  EXPECT_TRUE(mentions(node->reconfigure(refused),
                       "ms_async_op_threads, ms_crc_data can be changed only by a restart"));
  EXPECT_NE(node->config().get("ms_max_backoff"), "7");
  EXPECT_EQ(node->set_option("ms_max_backoff", "soon").code(), Errc::invalid_argument);
  must(node->reconfigure(wanted));
  EXPECT_EQ(node->config().get("ms_max_backoff"), "7");
}

TEST(Reconfigure, AsksTheApplicationAboutItsOwnOptionsAndThenTellsIt) {
  struct Cache : Dispatcher {
    Error ms_check_config(const Config& config) override {
      nested = messenger->set_option("cache_bytes", "2");
      return config.get_uint("cache_bytes") % 2 == 0 ? Error()
                                                     : Error(Errc::invalid_argument, "it is odd");
    }
    void ms_handle_config(const Config& config) override { bytes = config.get_uint("cache_bytes"); }
    Messenger* messenger = nullptr;
    Error nested;
    uint64_t bytes = 0;
  } cache;
  OptionTable table;
  must(table.declare({{.name = "cache_bytes",
                       .type = Option::Type::size,
                       .default_value = "0",
                       .help = "Size.",
                       .reconfigurable = true},
                      {.name = "data_folder", .help = "Place."}}));
  const auto messenger = *Messenger::create({.config = Config(table)});
  cache.messenger = messenger.get();
  messenger->add_dispatcher_tail(cache);
  must(messenger->start());

  must(messenger->set_option("cache_bytes", "4K"));
  EXPECT_EQ(cache.nested.code(), Errc::wrong_state);
  EXPECT_TRUE(mentions(messenger->set_option("cache_bytes", "3"), "it is odd"));
  EXPECT_TRUE(mentions(messenger->set_option("data_folder", "/srv"), "restart"));
  EXPECT_TRUE(mentions(messenger->reconfigure(Config()), "lacks the declared option"));
  messenger->shutdown();
  EXPECT_EQ(messenger->set_option("cache_bytes", "8").code(), Errc::closed);
  EXPECT_EQ(cache.bytes, 4096U);
}

TEST(Reconfigure, SendLimitsTightenAndThenLetAWaitingSenderGoOn) {
  for (const char* option : {"ms_send_queue_bytes", "ms_total_send_queue_bytes"}) {
    Node client({.policy = Policy::lossless_client()});
    const ConnectionRef connection = client->connect_to(EntityType::osd, unused_address());
    send(connection, numbered(0, kMegabyte));
    set(client, option, "1M");
    EXPECT_TRUE(mentions(connection->send_message(numbered(1, kMegabyte)).error, option));
    set(client, option, "64M");
    client.await(Event::send_room);
    send(connection, numbered(1, kMegabyte));
  }
}

TEST(Reconfigure, TheSizeLimitAppliesToAnOpenConnection) {
  Pair pair;
  set(pair.client, "ms_max_message_bytes", "4K");
  EXPECT_EQ(pair.dialled->send_message(numbered(0, 5000)).error.code(), Errc::too_large);
  send(pair.accepted, numbered(0, 5000));
  EXPECT_EQ(pair.client.await(Event::reset).reason.code(), Errc::too_large);
}

TEST(Reconfigure, TheDispatchThrottleStopsAndResumesAnOpenConnection) {
  Pair pair;
  const Gate gate;
  pair.server.block_dispatch(gate);
  set(pair.server, "ms_dispatch_throttle_bytes", "1K");
  send_range(pair.dialled, 0, 10, 2000);
  await_waiting_for(pair.accepted, "ms_dispatch_throttle_bytes");
  set(pair.server, "ms_dispatch_throttle_bytes", "1M");
  await([&] { return pair.accepted->stats().counters.messages_received == 10; });
}

TEST(Reconfigure, ThrottlesReachAConnectionThatHadNone) {
  for (const bool shared : {true, false}) {
    Pair pair;
    const auto limit_to = [&](uint64_t messages) {
      pair.server->set_throttles(EntityType::any,
                                 shared ? Policy{.throttle_messages = messages}
                                        : Policy{.connection_throttle_messages = messages});
      await_flush(pair.accepted);
    };
    const auto held_comes_to = [&](size_t messages) {
      await([&] { return pair.server.unread() >= messages; });
      await_waiting_for(pair.accepted,
                        shared ? "throttle_messages" : "connection_throttle_messages");
      pair.server.settle();
      return pair.server.unread() == messages;
    };
    limit_to(2);
    send_range(pair.dialled, 0, 10);
    EXPECT_TRUE(held_comes_to(2));
    limit_to(5);
    EXPECT_TRUE(held_comes_to(5));
    limit_to(0);
    await([&] { return pair.server.unread() == 10; });
    EXPECT_TRUE(pair.server->policy(EntityType::client).server) << "only the throttles change";
  }
}

TEST(Reconfigure, AShorterHeartbeatTimeoutSparesALivePeerAndFindsAFrozenOne) {
  Pair pair = lossy_pair();
  pair.accepted->pause_delivery();
  send(pair.dialled, numbered(0));
  await_waiting_for(pair.accepted, "paused");
  set(pair.client, "ms_heartbeat_timeout", "1");
  std::this_thread::sleep_for(std::chrono::milliseconds(1200));
  ASSERT_EQ(pair.client.count(Event::reset), 0U) << "it has not read of the new pace";
  pair.accepted->resume_delivery();
  pair.client.round_trip(pair.dialled);
  std::this_thread::sleep_for(std::chrono::milliseconds(1200));
  ASSERT_EQ(pair.client.count(Event::reset), 0U);
  pair.server.cable().black_hole();
  EXPECT_TRUE(mentions(pair.client.await(Event::reset).reason, "silent for 1 s"));
}

TEST(Reconfigure, TimeoutsAndLimitsReachSessionsThatAreIdleOrInStandby) {
  Pair idle;
  set(idle.client, "ms_connection_idle_timeout", "10ms");
  EXPECT_TRUE(mentions(idle.client.await(Event::reset).reason, "ms_connection_idle_timeout"));

  Node server(osd({.policy = Policy::stateful_server()}));
  for (int i = 0; i < 3; ++i) {
    Node client({.policy = Policy::lossless_client()});
    client.round_trip(client.connect_to(server));
  }
  await([&] { return server->stats().standby_sessions == 3; });
  set(server, "ms_max_standby_sessions", "1");
  EXPECT_TRUE(mentions(server.await(Event::reset, 2).reason, "ms_max_standby_sessions"));
  set(server, "ms_standby_timeout", "10ms");
  EXPECT_TRUE(mentions(server.await(Event::reset, 3).reason, "ms_standby_timeout"));
}

TEST(Reconfigure, TheLimitOnConnectionsTurnsAwayOnlyNewPeers) {
  Pair pair;
  set(pair.server, "ms_max_connections", "1");
  Node late;
  const ConnectionRef connection = late.connect_to(pair.server);
  EXPECT_EQ(late.await(Event::refused).reason.code(), Errc::over_limit);
  pair.client.round_trip(pair.dialled);
  set(pair.server, "ms_max_connections", "2");
  late.round_trip(connection);
}

TEST(Reconfigure, ConstantChangesUnderLoadLoseNothing) {
  Pair pair = lossless_pair();
  std::jthread changer([&](const std::stop_token& stop) {
    for (uint64_t turn = 0; !stop.stop_requested(); ++turn) {
      set(pair.server, "ms_receive_budget_bytes", turn % 2 == 0 ? "1M" : "1G");
      set(pair.server, "ms_dispatch_throttle_bytes", turn % 3 == 0 ? "1" : "0");
      pair.server->set_throttles(EntityType::any, {.throttle_bytes = turn % 5 * 100'000,
                                                   .connection_throttle_messages = turn % 7});
    }
  });
  for (uint64_t first = 0; first < 400; first += 20) {
    send_range(pair.dialled, first, first + 20, 70'000);
    pair.server.receive_range(first, first + 20, 70'000);
  }
  EXPECT_EQ(pair.client.counters().faults, 0U);
}

TEST(Backoff, EndsAtDialNowOrWithALowerLimit) {
  for (const bool by_option : {false, true}) {
    const Address address = unused_address();
    Node client({.options = "ms_initial_backoff=1h ms_max_backoff=1h"});
    const ConnectionRef connection = client->connect_to(EntityType::osd, address);
    client.await(Event::refused);
    const Node server(osd({.policy = Policy::stateless_server(), .address = address}));
    by_option ? set(client, "ms_max_backoff", "1ms") : connection->dial_now();
    client.round_trip(connection);
    connection->dial_now();
    client.round_trip(connection);
    EXPECT_EQ(client.count(Event::connect), 1U);
  }
}

TEST(Backoff, DialNowEndsAStandby) {
  Node server(osd({.policy = Policy::stateful_server(), .cable = true}));
  Node client({.policy = Policy::lossless_peer()});
  const ConnectionRef connection = client.round_trip(client.connect_to(server));
  server.cable().cut();
  await_state(connection, ConnectionState::standby);
  connection->dial_now();
  await_state(connection, ConnectionState::ready);
}

}  // namespace
}  // namespace msgr::test
