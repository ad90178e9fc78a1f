// Creating, binding and starting: addresses, workers, errors and the log.

#include <gtest/gtest.h>

#include <filesystem>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

/// The first error of creating, binding and starting a messenger.
Error setup_error(MessengerOptions options, const Address& address = any_port()) {
  const Result<std::unique_ptr<Messenger>> messenger = Messenger::create(std::move(options));
  if (!messenger) {
    return messenger.error();
  }
  const Error error = (*messenger)->bind(address);
  return error ? error : (*messenger)->start();
}

NodeOptions unstarted_osd(const std::string& options = {}) {
  NodeOptions node = osd({Policy::stateless_server(), options});
  node.start = Start::manually;
  return node;
}

ptrdiff_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

TEST(Setup, AnUnknownStackIsNamedAlongWithTheKnownOnes) {
  const Error error = setup_error({.config = node_config("ms_type=async+dpdk")});
  EXPECT_EQ(error.code(), Errc::invalid_argument);
  EXPECT_TRUE(mentions(error, "async+dpdk"));
  EXPECT_TRUE(mentions(error, "async+posix"));
}

TEST(Setup, EachNetworkMayHaveItsOwnStack) {
  const Config config = node_config("ms_cluster_type=async+dpdk");
  EXPECT_FALSE(setup_error({.config = config, .network = Network::public_network}));
  EXPECT_TRUE(
      mentions(setup_error({.config = config, .network = Network::cluster_network}), "async+dpdk"));
}

TEST(Setup, AMissingDeviceIsAnErrorAndNoFallback) {
  const Error error =
      setup_error({.config = node_config("ms_type=async+rdma ms_async_rdma_device_name=absent0")});
  EXPECT_EQ(error.code(), MSGR_WITH_RDMA ? Errc::no_device : Errc::not_supported) << error;
  EXPECT_TRUE(mentions(error, "RDMA"));
}

TEST(Setup, ABusyPortIsNamedAndTheMessengerCanBindElsewhere) {
  const Node holder(osd());
  Node late(unstarted_osd());
  const Error error = late->bind(holder.address());
  EXPECT_EQ(error.code(), Errc::address_in_use);
  EXPECT_TRUE(mentions(error, holder.address().socket.to_string()));
  EXPECT_EQ(late->bind("osd-host:1").code(), Errc::invalid_argument);
  must(late->bind(any_port()));
  must(late->start());
  Node client;
  client.round_trip(client.connect_to(late));
}

TEST(Setup, CallsOutOfOrderAreRefused) {
  Dispatcher late;
  Node node;
  EXPECT_EQ(node->start().code(), Errc::wrong_state);
  EXPECT_EQ(node->bind(any_port()).code(), Errc::wrong_state);
  EXPECT_EQ(node->rebind().code(), Errc::wrong_state);
  EXPECT_THROW(node->add_dispatcher_head(late), std::logic_error);
  EXPECT_THROW(node->add_dispatcher_tail(late), std::logic_error);
}

TEST(Setup, AnAddressThatCannotBeDialledGivesAClosedConnection) {
  Node client;
  Address legacy{.socket = test_ip().with_port(1), .kind = Address::Kind::v1};
  for (const AddressList& addresses : {AddressList{}, AddressList{legacy}}) {
    const ConnectionRef connection = client->connect_to(EntityType::osd, addresses);
    EXPECT_EQ(connection->state(), ConnectionState::closed);
    EXPECT_EQ(connection->last_error().code(), Errc::invalid_argument);
    EXPECT_EQ(connection->send_message(numbered(1)).error.code(), Errc::closed);
  }
}

TEST(Bind, APortRangeSkipsBusyPortsAndSaysWhenItIsUsedUp) {
  const Node holder(osd());
  const uint16_t busy = holder.address().socket.port();
  const std::string from = "ms_bind_port_min=" + std::to_string(busy);
  EXPECT_GT(Node(osd({.options = from})).address().socket.port(), busy);

  const Error error =
      setup_error({.config = node_config(from + " ms_bind_port_max=" + std::to_string(busy))});
  EXPECT_EQ(error.code(), Errc::address_in_use);
  EXPECT_TRUE(mentions(error, "ms_bind_port_m"));
}

TEST(Bind, EachOfSeveralAddressesAccepts) {
  Node server(unstarted_osd());
  must(server->bind({.addresses = {any_port(), {.socket = test_ip6()}}}));
  must(server->start());
  ASSERT_EQ(server->addresses().size(), 2U);
  Node client;
  for (const Address& address : server->addresses()) {
    const ConnectionRef connection =
        client.round_trip(client->connect_to(EntityType::osd, address, {.anonymous = true}));
    EXPECT_EQ(connection->info().peer_socket.to_string(), address.socket.to_string());
  }
}

TEST(Bind, AWildcardAcceptsAndIsFilledInUnlessThatWouldBeWithLoopback) {
  Node server(osd({.policy = Policy::stateless_server(), .address = *Address::parse("0.0.0.0")}));
  const Address wildcard = server.address();
  Address reachable = wildcard;
  EXPECT_TRUE(reachable.socket.is_wildcard());
  reachable.socket = test_ip().with_port(reachable.socket.port());
  Node client;
  client.round_trip(client->connect_to(EntityType::osd, reachable));
  EXPECT_EQ(server.address(), test_ip().host().starts_with("127.") ? wildcard : reachable);
}

TEST(Bind, PeersKnowThePublicAddress) {
  Node server(osd({.policy = Policy::stateless_server(),
                   .address = *Address::parse("0.0.0.0"),
                   .public_addresses = {any_port()}}));
  EXPECT_EQ(server.address().socket.host(), test_ip().host());
  Node client;
  EXPECT_EQ(client.round_trip(client.connect_to(server))->info().peer_addresses,
            server->addresses());
}

TEST(Bind, AClientLearnsItsAddressFromItsFirstPeer) {
  Node server(osd());
  Node client;
  client.round_trip(client.connect_to(server));
  EXPECT_EQ(client.address().socket.host(), test_ip().host());
  EXPECT_EQ(client.address().kind, Address::Kind::any);
  EXPECT_NE(client.address().nonce, 0U);
}

TEST(Bind, ADialComesFromTheSourceThatIsAskedFor) {
  Node server(osd());
  const SocketAddress source = unused_address().socket;
  Node client;
  client.round_trip(client.connect_to(server, {.source = source}));
  EXPECT_EQ(server.await(Event::accept).connection->info().peer_socket.to_string(),
            source.to_string());
}

TEST(Bind, ADialComesFromTheBoundHostOnlyIfThatIsAskedFor) {
  // Loopback is where every machine has two hosts, and RDMA does not serve it.
  const auto on = [](const char* host, const std::string& options) {
    return osd({.options = "ms_type=async+posix " + options, .address = *Address::parse(host)});
  };
  const Node server(on("127.0.0.1", ""));
  Node plain(on("127.0.0.2", ""));
  Node bound(on("127.0.0.3", "ms_bind_before_connect=true"));
  EXPECT_EQ(plain.round_trip(plain.connect_to(server))->info().local_socket.host(), "127.0.0.1");
  EXPECT_EQ(bound.round_trip(bound.connect_to(server))->info().local_socket.host(), "127.0.0.3");
}

TEST(Bind, RebindDropsConnectionsAndMovesToAnotherPortAndNonce) {
  Pair pair(osd({.policy = Policy::stateless_server(), .address = unused_address()}));
  const Address before = pair.server.address();
  must(pair.server->rebind({before.socket.port()}));
  EXPECT_NE(pair.server.address().socket.port(), before.socket.port());
  EXPECT_NE(pair.server.address().nonce, before.nonce);
  EXPECT_EQ(pair.client.await(Event::reset).connection, pair.dialled);
  pair.client.round_trip(pair.client.connect_to(pair.server));
  EXPECT_EQ(pair.server.count(Event::reset), 0U);

  pair.client->connect_to(EntityType::osd, before);
  EXPECT_EQ(pair.client.await(Event::refused).reason.code(), Errc::refused);
}

TEST(Bind, AFailedRebindChangesNothing) {
  const std::string port = std::to_string(unused_address().socket.port());
  Pair pair(
      osd({Policy::stateless_server(), "ms_bind_port_min=" + port + " ms_bind_port_max=" + port}));
  const Address before = pair.server.address();
  EXPECT_EQ(pair.server->rebind({before.socket.port()}).code(), Errc::address_in_use);
  EXPECT_EQ(pair.server.address(), before);
  pair.client.round_trip(pair.dialled);
}

TEST(Workers, TheTwoEndsMayHaveDifferentNumbers) {
  Node server(osd({Policy::stateless_server(), "ms_async_op_threads=4"}));
  for (const char* options : {"ms_async_op_threads=3", "ms_async_op_threads=1"}) {
    Node client({.options = options});
    for (int i = 0; i < 8; ++i) {
      client.round_trip(client.connect_to(server, {.anonymous = true}));
    }
  }
  const std::vector<WorkerStats> workers = server->stats().workers;
  ASSERT_EQ(workers.size(), 4U);
  for (const WorkerStats& worker : workers) {
    EXPECT_GT(worker.counters.messages_received, 0U);
  }
}

TEST(Workers, MessengersThatShareThemRunOnTheSameThread) {
  const std::shared_ptr<WorkerPool> pool =
      *WorkerPool::create({.config = node_config("ms_async_op_threads=1")});
  EXPECT_EQ(pool->size(), 1U);
  Pair pair(osd({.policy = Policy::stateless_server(), .messenger = {.workers = pool}}),
            {.messenger = {.workers = pool}});
  pair.client.round_trip(pair.dialled);
  EXPECT_EQ(pair.client.await(Event::fast_connect).thread,
            pair.server.await(Event::fast_accept).thread);
}

TEST(Workers, AnOptionOfTheirsThatOnlyTheMessengerWasGivenIsWarnedOf) {
  const std::shared_ptr<WorkerPool> pool = *WorkerPool::create({.config = node_config()});
  const Node node({.options = "ms_async_auto_stacks=posix", .messenger = {.workers = pool}});
  EXPECT_TRUE(node.logged("ms_async_auto_stacks has no effect")) << node.log();
  EXPECT_FALSE(node.logged("ms_async_op_threads")) << "the pool has the same value";
}

TEST(Workers, NoThreadOrDescriptorExistsBeforeBindOrAfterDestruction) {
  Pair().client.stop();  // Sanitizers and verbs keep what they set up at first use.
  const auto held = [] {
    return std::pair(entries_in("/proc/self/task"), entries_in("/proc/self/fd"));
  };
  const auto before = held();
  {
    const Node idle(unstarted_osd());
    EXPECT_LE(held().first, before.first);
    EXPECT_EQ(held().second, before.second);
    Pair pair;
    pair.client.round_trip(pair.dialled);
  }
  await([&] { return held().first <= before.first; });  // A joined thread lingers in /proc.
  EXPECT_EQ(held().second, before.second);
}

TEST(Fork, AMessengerMadeBeforeTheForkStartsInTheChild) {
  Node server(unstarted_osd());
  EXPECT_TRUE(holds_in_child([&] {
    must(server->bind(any_port()));
    must(server->start());
    Node client;
    return client.round_trip(client.connect_to(server))->is_connected();
  }));
}

TEST(Fork, AChildOfAStartedMessengerGetsAnErrorAndLeavesTheTrafficWhole) {
  auto pair = std::make_unique<Pair>();
  // A busy thread might hold a lock of a sanitizer, which the child would wait on for ever.
  const Gate dispatch, client_worker, server_worker;
  pair->server.block_dispatch(dispatch);
  send_range(pair->dialled, 0, 50, 100'000, kEcho);
  await_flush(pair->dialled);
  pair->dialled->post(client_worker.barrier());
  pair->accepted->post(server_worker.barrier());
  client_worker.await_arrival();
  server_worker.await_arrival();
  EXPECT_TRUE(holds_in_child([&] {
    const bool refused =
        pair->dialled->send_message(make_message(kQueued)).error.code() == Errc::forked &&
        pair->client.connect_to(pair->server)->last_error().code() == Errc::forked;
    pair->dialled->mark_down();
    pair->client.stop();
    pair->server.stop();
    return refused;
  }));
  for (const Gate* gate : {&dispatch, &client_worker, &server_worker}) {
    gate->open();
  }
  pair->client.receive_range(0, 50, 100'000);
  pair->client.round_trip(pair->dialled);
}

TEST(Log, LinesFromTheChosenLevelUpGoToTheApplicationsSink) {
  for (const std::string level : {"debug", "error"}) {
    Pair pair = lossy_pair("ms_log_level=" + level);
    pair.client.cable().cut();
    pair.client.await(Event::reset);
    pair.client.stop();
    EXPECT_EQ(pair.client.logged(pair.server.address().socket.to_string()), level == "debug")
        << pair.client.log();
  }
}

}  // namespace
}  // namespace msgr::test
