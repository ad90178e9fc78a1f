// Shutting down, closing and destroying.

#include <array>
#include <csignal>

#include "test/msgr/stack/contract/Host.h"

namespace msgr::test {
namespace {

void expect_end_of_stream(const Probe& probe, size_t after_bytes) {
  ASSERT_TRUE(probe.await_closed());
  EXPECT_EQ(probe.reason().code(), Errc::end_of_stream) << probe.reason().message();
  EXPECT_EQ(probe.received_bytes(), after_bytes);
}

void expect_to_take_nothing(Probe& probe) {
  const size_t before = probe.taken_bytes();
  probe.send(pattern(100, 1));
  EXPECT_EQ(probe.taken_bytes(), before);
}

TEST_F(StackContract, AfterShutdownSendTakesNothingAndThePeerSeesTheEnd) {
  for (const bool dialler_ends : {true, false}) {
    const auto [dialled, accepted] = link_up();
    Probe& ender = dialler_ends ? dialled : accepted;
    ender.shutdown();
    ender.shutdown();
    expect_to_take_nothing(ender);
    expect_end_of_stream(dialler_ends ? accepted : dialled, 0);
  }
}

TEST_F(StackContract, TheEndOfTheStreamFollowsEveryByteThatWasTaken) {
  for (const size_t size : {size_t{1}, 100_KiB, 6_MiB}) {
    const auto [dialled, accepted] = link_up();
    const Buffer bytes = client.stack().allocate(size);
    fill_pattern(bytes.bytes(), size);
    accepted.expect(bytes);
    dialled.send(bytes);
    dialled.shutdown_after_sending();
    expect_end_of_stream(accepted, size);
  }
}

TEST_F(StackContract, ReceivingGoesOnAfterShutdown) {
  const auto [dialled, accepted] = link_up();
  accepted.set_receiving(false);
  dialled.shutdown();
  settle();
  EXPECT_TRUE(transfer(accepted, dialled, pattern(2_MiB, 1)));
  accepted.shutdown();
  expect_end_of_stream(dialled, 2_MiB);
}

TEST_F(StackContract, AnOrderlyEndWaitsWhileReceivingIsOff) {
  for (const size_t size : {0, 1000}) {
    const auto [dialled, accepted] = link_up();
    accepted.set_receiving(false);
    dialled.send(pattern(size, 1));
    dialled.shutdown_after_sending();
    settle();
    EXPECT_FALSE(accepted.closed());
    accepted.set_receiving(true);
    expect_end_of_stream(accepted, size);
  }
}

TEST_F(StackContract, TheStreamMayEndWithinADestination) {
  const auto [dialled, accepted] = link_up();
  accepted.receive_into(server.stack().allocate(1_MiB));
  dialled.send(pattern(100_KiB, 1));
  dialled.shutdown_after_sending();
  expect_end_of_stream(accepted, 100_KiB);
  EXPECT_EQ(accepted.placed_bytes(), 100_KiB);
}

TEST_F(StackContract, EitherSideClosesOrIsDestroyedAndItsPeerLearnsOfIt) {
  for (const auto end : {&Probe::close, &Probe::destroy}) {
    for (const bool dialler_ends : {true, false}) {
      const auto [dialled, accepted] = link_up();
      Probe& survivor = dialler_ends ? accepted : dialled;
      ((dialler_ends ? dialled : accepted).*end)();
      ASSERT_TRUE(survivor.await_closed());
      survivor.close();
      expect_to_take_nothing(survivor);
    }
  }
}

TEST_F(StackContract, AnAcceptedSocketBeginsWithOnConnectedEvenIfItsPeerEndsAtOnce) {
  Probe& dialled = client.make_socket({.peer = listener.address()});
  dialled.set_hooks({.connected = &Probe::shutdown});
  dialled.start();
  const Probe& accepted = listener.next();
  expect_end_of_stream(accepted, 0);
  EXPECT_TRUE(accepted.connected());
}

TEST_F(StackContract, BothSidesCloseAtOnceWithBytesInFlight) {
  const Buffer bytes = pattern(1_MiB, 1);
  for (int round = 0; round < 10; ++round) {
    const auto [dialled, accepted] = link_up();
    for (Probe* end : {&dialled, &accepted}) {
      end->worker().post([end, bytes] {
        end->send(bytes);
        end->close();
        end->close();
      });
    }
  }
  settle();  // The probes object to any event that follows.
}

TEST_F(StackContract, ASenderThatWaitsLearnsThatItsPeerClosed) {
  const auto [dialled, accepted] = link_up();
  accepted.set_receiving(false);
  dialled.send(too_much());
  settle();
  accepted.close();
  ASSERT_TRUE(dialled.await_closed());
  expect_to_take_nothing(dialled);
}

TEST_F(StackContract, SendingToAPeerThatHasGoneRaisesNoSignal) {
  const auto [dialled, accepted] = link_up();
  dialled.set_receiving(false);
  accepted.destroy();
  for (int round = 0; round < 3; ++round) {
    dialled.send(pattern(100, 1));
    settle();
  }
  dialled.with_socket([](ConnectedSocket& /*socket*/) {
    sigset_t pending;
    sigpending(&pending);
    EXPECT_EQ(sigismember(&pending, SIGPIPE), 0);
  });
  dialled.set_receiving(true);
  EXPECT_TRUE(dialled.await_closed());
}

TEST_F(StackContract, EveryHandlerMayClose) {
  const auto close_on_bytes = [](Probe& probe, Bytes) { probe.close(); };
  const std::array<Probe::Hooks, 4> closers = {{
      {.connected = &Probe::close},
      {.received = close_on_bytes},
      {.connected = [](Probe& probe) { probe.receive_into(Buffer::allocate(10)); },
       .received = close_on_bytes},
      {.connected = [](Probe& probe) { probe.send(too_much()); }, .writable = &Probe::close},
  }};
  for (const Probe::Hooks& hooks : closers) {
    const Listener& closer = server.serve([hooks](Probe& socket) {
      socket.set_hooks(hooks);
      socket.start();
    });
    Probe& dialled = client.dial(closer.address());
    dialled.send(pattern(1_MiB, 1));
    EXPECT_TRUE(dialled.await_closed());
  }
}

TEST_F(StackContract, ASocketDestroyedInMidTransferGivesBackItsBuffers) {
  const auto [dialled, accepted] = link_up();
  const auto released = std::make_shared<std::atomic<int>>(0);
  const auto counted = [&](Host& host) {
    const Buffer buffer = host.stack().allocate(8_MiB);
    fill_pattern(buffer.bytes(), 1);
    return buffer.with_release([released] { ++*released; });
  };
  accepted.receive_into(counted(server));
  accepted.set_hooks({.received = [](Probe& probe, Bytes) { probe.set_receiving(false); }});
  dialled.send(counted(client));
  ASSERT_TRUE(eventually([&receiver = accepted] { return receiver.placed_bytes() > 0; }));
  accepted.destroy();
  dialled.destroy();
  EXPECT_TRUE(eventually([&] { return *released == 2; }));
}

TEST_F(StackContract, AHostThatGoesDownUnderLoadEndsItsConnections) {
  std::array<Probe*, 4> survivors{};
  {
    Host leaver({.workers = 2});
    for (size_t index = 0; index < survivors.size(); ++index) {
      const auto [dialled, accepted] = test::link_up(leaver, listener, index);
      survivors[index] = &accepted;
      (index < 2 ? dialled : accepted).send(too_much());
    }
  }
  for (const Probe* survivor : survivors) {
    EXPECT_TRUE(survivor->await_closed());
  }
  settle();
}

}  // namespace
}  // namespace msgr::test
