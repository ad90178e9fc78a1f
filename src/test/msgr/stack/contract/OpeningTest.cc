// Making a stack, listening, dialling and accepting.

#include <fcntl.h>

#include <array>
#include <filesystem>
#include <map>
#include <set>

#include "test/msgr/stack/contract/Host.h"

namespace msgr::test {
namespace {

std::set<int> numbers_in(const char* folder) {
  std::set<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    numbers.insert(std::stoi(entry.path().filename()));
  }
  return numbers;
}

std::set<int> open_descriptors() {
  std::set<int> descriptors = numbers_in("/proc/self/fd");
  std::erase_if(descriptors, [](int number) { return fcntl(number, F_GETFD) < 0; });
  return descriptors;
}

TEST(StackContractAlone, MakingAStackOpensNothingAndStartsNoThread) {
  const std::set<int> descriptors = open_descriptors();
  const std::set<int> threads = numbers_in("/proc/self/task");
  const Host host({.workers = 2, .start = false});
  EXPECT_EQ(open_descriptors(), descriptors);
  for (const int thread : numbers_in("/proc/self/task")) {
    EXPECT_TRUE(threads.contains(thread));
  }
}

TEST(StackContractAlone, DescriptorsAreCloseOnExecAndGoWithTheStack) {
  const std::set<int> before = open_descriptors();
  {
    Host host;
    const auto [dialled, accepted] = link_up(host, host.serve());
    ASSERT_TRUE(transfer(dialled, accepted, pattern(100, 1)));
    for (const int number : open_descriptors()) {
      EXPECT_TRUE(before.contains(number) || (fcntl(number, F_GETFD) & FD_CLOEXEC) != 0) << number;
    }
  }
  EXPECT_EQ(open_descriptors(), before);
}

TEST_F(StackContract, BothEndsKnowTheTransportAndEachOther) {
  EXPECT_NE(listener.address().port(), 0);
  EXPECT_EQ(listener.address().with_port(0), test_ip());
  const auto [dialled, accepted] = link_up();
  EXPECT_EQ(dialled.info().stack, stack_contract_subject().transport);
  EXPECT_EQ(accepted.info().stack, stack_contract_subject().transport);
  EXPECT_EQ(dialled.info().peer, listener.address());
  EXPECT_EQ(accepted.info().local, listener.address());
  EXPECT_EQ(accepted.info().peer, dialled.info().local);
  EXPECT_FALSE(dialled.info().local.is_wildcard());
}

TEST_F(StackContract, WorksOverIpv6) {
  Listener& six = server.listen(test_ip6());
  six.start();
  const auto [dialled, accepted] = test::link_up(client, six);
  EXPECT_EQ(dialled.info().stack, stack_contract_subject().transport);
  EXPECT_EQ(accepted.info().peer.family(), AF_INET6);
  EXPECT_TRUE(transfer(dialled, accepted, pattern(300_KiB, 1)));
  EXPECT_TRUE(transfer(accepted, dialled, pattern(300_KiB, 2)));
}

TEST_F(StackContract, ListensBeforeTheWorkersRun) {
  Host late({.start = false});
  Listener& early = late.listen();
  Probe& dialled = client.dial(early.address());
  late.start();
  early.start();
  EXPECT_TRUE(transfer(dialled, early.next(), pattern(100, 1)));
}

TEST_F(StackContract, ASecondListenOnOneAddressFails) {
  for (const SocketAddress& taken : {listener.address(), server.listen().address()}) {
    const auto second = client.stack().listen(taken);
    EXPECT_EQ(second.error().code(), Errc::address_in_use);
    EXPECT_NE(second.error().message().find(taken.to_string()), std::string::npos);
  }
  settle();
}

TEST_F(StackContract, AnAddressIsFreeOnceItsListenerIsGone) {
  const SocketAddress address = private_test_address();
  Listener& first = server.listen(address);
  first.start();
  const auto [dialled, accepted] = test::link_up(client, first);
  accepted.destroy();
  ASSERT_TRUE(dialled.await_closed());
  first.destroy();
  server.listen(address).destroy();
  Listener& again = server.listen(address);
  again.start();
  const Link second = test::link_up(client, again);
  EXPECT_TRUE(transfer(second.dialled, second.accepted, pattern(100, 1)));
}

TEST_F(StackContract, AcceptedSocketsOutliveTheirListener) {
  const auto [dialled, accepted] = link_up();
  listener.destroy();
  EXPECT_TRUE(transfer(dialled, accepted, pattern(100_KiB, 1)));
}

TEST_F(StackContract, ADialThatNobodyListensToIsRefused) {
  Listener& gone = server.listen(private_test_address());
  gone.start();
  gone.destroy();
  const Probe& dialled = client.dial(gone.address());
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_FALSE(dialled.connected());
  EXPECT_EQ(dialled.reason().code(), Errc::refused) << dialled.reason().message();
  EXPECT_NE(dialled.reason().message().find(gone.address().to_string()), std::string::npos);
}

TEST_F(StackContract, ADialThatCannotBeginFailsThroughOnClosed) {
  const Probe& dialled = client.dial(SocketAddress());
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_FALSE(dialled.connected());
}

TEST_F(StackContract, TheDialBeginsAtStart) {
  Probe& dialled = client.make_socket({.peer = listener.address(), .daemon = true});
  client.make_socket({.peer = listener.address()}).destroy();
  settle();
  EXPECT_TRUE(listener.accepted().empty());
  dialled.start();
  EXPECT_TRUE(transfer(dialled, listener.next(), pattern(100, 1)));
}

TEST_F(StackContract, DialsFromTheSourceItIsGiven) {
  const SocketAddress source = private_test_address();
  client.make_socket({.peer = listener.address(), .source = source}).start();
  Probe& accepted = listener.next();
  ASSERT_TRUE(accepted.await_connected());
  EXPECT_EQ(accepted.info().peer, source);
}

TEST_F(StackContract, UnansweredDialsHoldNothingUpAndCanBeAbandoned) {
  Host deaf({.options = "ms_tcp_listen_backlog=1"});
  const Listener& never_started = deaf.listen();
  std::array<Probe*, 6> dials{};
  for (Probe*& dial : dials) {
    dial = &client.dial(never_started.address());
  }
  settle();
  for (Probe* dial : dials) {
    EXPECT_EQ(dial->received_bytes(), 0U);
    dial->close();
  }
  settle();
}

TEST_F(StackContract, AWaitingDialEndsWhenTheListenerGoes) {
  Listener& never_started = server.listen();
  const Probe& dialled = client.dial(never_started.address());
  settle();
  never_started.destroy();
  EXPECT_TRUE(dialled.await_closed());
}

TEST_F(StackContract, ThePeerOfASocketThatIsNeverStartedGetsOnClosed) {
  const Listener& rude = server.serve(&Probe::destroy);
  EXPECT_TRUE(client.dial(rude.address()).await_closed());
}

TEST_F(StackContract, BytesWaitForAnAcceptedSocketToStart) {
  Listener& slow = server.serve([](Probe& /*socket*/) {});
  Probe& dialled = client.dial(slow.address());
  const Buffer bytes = pattern(1000, 1);
  dialled.send(bytes);
  Probe& accepted = slow.next();
  settle();
  EXPECT_EQ(accepted.events(), 0U);
  accepted.expect(bytes);
  accepted.start();
  EXPECT_TRUE(accepted.await_received(bytes.size()));
}

TEST_F(StackContract, AListenerOutlastsALackOfDescriptors) {
  Listener& starved = server.listen();
  client.dial(starved.address());
  settle();
  {
    const DescriptorFamine famine;
    starved.start([](Probe& socket) {
      socket.send(pattern(10, 1));
      socket.start();
    });
    let_time_pass(server.worker(), std::chrono::milliseconds(20));
  }
  EXPECT_TRUE(client.dial(starved.address()).await_received(10));
}

TEST(StackContractAlone, TheEndsMayDifferInTheirNumberOfWorkers) {
  for (const auto& [servers, clients] : {std::pair{4U, 3U}, {4U, 1U}, {1U, 3U}}) {
    Host server({.workers = servers});
    Host client({.workers = clients});
    Listener& listener = server.serve();
    std::map<const Worker*, size_t> sockets_by_worker;
    for (size_t index = 0; index < 8; ++index) {
      const auto [dialled, accepted] = link_up(client, listener, index);
      ++sockets_by_worker[&accepted.worker()];
      ASSERT_TRUE(transfer(dialled, accepted, pattern(70_KiB, index)));
      ASSERT_TRUE(transfer(accepted, dialled, pattern(100, index)));
    }
    EXPECT_EQ(sockets_by_worker.size(), servers) << "choose_worker() was not obeyed";
  }
}

}  // namespace
}  // namespace msgr::test
