// Thread-per-core: one messenger for each loop on one port, and the choice of a dial's worker.

#include <gtest/gtest.h>

#include "test/msgr/worker/ApplicationLoop.h"
#include "test/msgr/worker/LoopPeer.h"

namespace msgr::test {
namespace {

constexpr std::string_view kSmall = "ms_async_op_threads=1 ms_async_rdma_receive_buffers=256";

BindOptions shared(const Address& address = {test_ip(), 7}) {
  return {.addresses = {address}, .share_port = true};
}

testing::AssertionResult says(const Error& error, Errc code, std::string_view text) {
  return testing::AssertionResult(error.code() == code &&
                                  error.message().find(text) != std::string::npos)
         << to_string(error.code()) << ": " << error.message();
}

struct Core {
  explicit Core(const BindOptions& where) {
    server.serve(where);
    thread = std::jthread([this] { loop->run(); });
  }
  ~Core() { server->shutdown(); }

  const std::unique_ptr<ApplicationLoop> loop = make_poll_loop(true);
  const LoopPeer server{{loop->worker}, kSmall};
  std::jthread thread;
};

TEST(EachStackPerCore, MessengersShareAPortAndEachKeepsItsEventsOnItsLoop) {
  const Core first(shared());
  const Address address = first.server.address();
  const Core second(shared(address));
  EXPECT_EQ(second.server.address(), address);

  const LoopPeer client({}, kSmall);
  client->start().check();
  size_t dials = 0;
  const auto round_trip = [&] {
    const ConnectionRef connection =
        client->connect_to(EntityType::osd, address, {.anonymous = true});
    LoopPeer::ask_echo(connection, 1000);
    ++dials;
    ASSERT_TRUE(eventually([&] { return client.echoes == dials; }));
    connection->mark_down();
  };
  // The kernel chooses by a hash of the dialler's port.
  while ((first.server.requests == 0 || second.server.requests == 0) && dials < 64) {
    round_trip();
  }
  for (const Core* core : {&first, &second}) {
    EXPECT_EQ(core->server.threads(), std::set{core->thread.get_id()});
  }

  first.server->shutdown();
  ASSERT_TRUE(eventually([&] { return first.server->stopped(); }));
  round_trip();
}

TEST(SharedPort, IsSharedOnlyIfBothAsk) {
  const LoopPeer sharing({}, kSmall);
  const LoopPeer exclusive({}, kSmall);
  sharing.serve(shared());
  exclusive.serve();
  const LoopPeer late({}, kSmall);
  EXPECT_EQ(late->bind(sharing.address()).code(), Errc::address_in_use);
  EXPECT_EQ(late->bind(shared(exclusive.address())).code(), Errc::address_in_use);
}

TEST(SharedPort, RefusesWhatNeedsAPeerToFindOneMessengerAgain) {
  const LoopPeer peer({}, kSmall);
  peer->bind(shared()).check();
  EXPECT_TRUE(says(peer->start(), Errc::not_supported, "the default policy"));
  peer->set_default_policy(Policy::stateless_server());
  for (const Policy& policy : {Policy::stateful_server(), Policy::lossless_peer(),
                               Policy::stateless_registered_server()}) {
    peer->set_policy(EntityType::mon, policy);
    EXPECT_TRUE(says(peer->start(), Errc::not_supported, "the policy for mon peers"));
  }
  peer->set_policy(EntityType::mon, Policy::stateless_server());
  peer->start().check();

  EXPECT_THROW(peer->set_default_policy(Policy::stateful_server()), std::logic_error);
  EXPECT_TRUE(says(peer->rebind(), Errc::not_supported, "share the port"));
  const LoopPeer other({}, kSmall);
  other.serve();
  EXPECT_TRUE(
      says(peer->connect_to(EntityType::osd, other.address(), {.anonymous = true})->last_error(),
           Errc::not_supported, "cannot dial"));
}

TEST(SharedPort, IsNotPickedFromARange) {
  const LoopPeer peer({}, "ms_bind_port_min=20000 ms_bind_port_max=20100");
  EXPECT_TRUE(says(peer->bind(shared()), Errc::invalid_argument, "name the port"));
}

TEST(DialsWorker, IsTheOneThatWasAskedFor) {
  const LoopPeer server({}, kSmall);
  server.serve();
  const LoopPeer client({}, "ms_async_op_threads=3");
  client->start().check();
  const auto dial = [&](size_t worker) {
    return client->connect_to(EntityType::osd, server.address(),
                              {.anonymous = true, .worker = worker});
  };
  for (const size_t worker : {2, 2, 0, 1}) {
    const ConnectionRef connection = dial(worker);
    ASSERT_TRUE(eventually([&] { return connection->is_connected(); }));
    EXPECT_EQ(connection->stats().worker, worker);
    connection->mark_down();
    EXPECT_EQ(connection->dial_again()->stats().worker, worker);
  }
  EXPECT_TRUE(says(dial(3)->last_error(), Errc::invalid_argument, "0 to 2"));
}

}  // namespace
}  // namespace msgr::test
