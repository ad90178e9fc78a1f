#include "msg/async/FaultInjection.h"

#include <set>

#include "test/msgr/stack/contract/Host.h"

namespace msgr::test {
namespace {

using FaultInjection = StackContract;

/// Notes the calls that a wrapper must pass on.
struct NotingStack final : NetworkStack {
  struct Socket final : ConnectedSocket {
    explicit Socket(NotingStack& owner) : stack(owner) {}
    void start(SocketEvents& user) override { stack.events = &user; }
    void send(BufferList& /*bytes*/) override {}
    void receive_into(BufferList /*destination*/) override {}
    void set_receiving(bool /*receiving*/) override {}
    void shutdown() override {}
    void close() override {}
    SocketInfo info() const override { return {.stack = "noting"}; }
    RemoteMemory* remote_memory() override {
      stack.calls += "remote_memory ";
      return nullptr;
    }
    void on_session_ready(const SessionHints& /*hints*/) override { stack.calls += "ready "; }
    void watch_for_better_path() override { stack.calls += "watch "; }
    NotingStack& stack;
  };

  Error prepare() override { return {Errc::no_device, "prepare"}; }
  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& /*address*/) override {
    return Error(Errc::no_device, "listen");
  }
  std::unique_ptr<ConnectedSocket> connect(Worker& /*worker*/,
                                           const DialOptions& /*options*/) override {
    return std::make_unique<Socket>(*this);
  }
  void drain(Worker& /*worker*/, Task done) override {
    calls += "drain ";
    done();
  }
  Buffer allocate(size_t /*size*/) override { return Buffer::copy_of("allocate"); }
  Error pin(const Buffer& /*memory*/) override { return {Errc::no_resources, "pin"}; }
  StackStats stats() const override { return {.queue_pairs = 7}; }

  std::string calls;
  SocketEvents* events = nullptr;
};

TEST_F(FaultInjection, AStackIsLeftAloneUnlessFaultsAreAskedFor) {
  const auto inner = std::make_shared<NotingStack>();
  EXPECT_EQ(*with_fault_injection(inner, Config()), inner);
  const Error error = with_fault_injection(inner, test_config("ms_inject_delay_type=disk")).error();
  EXPECT_EQ(error.code(), Errc::invalid_argument);
  EXPECT_TRUE(error.message().starts_with("ms_inject_delay_type: 'disk'"));
}

TEST_F(FaultInjection, PassesOnEveryAbility) {
  struct User final : SocketEvents {
    void on_connected() override {}
    void on_data(Bytes /*bytes*/) override {}
    void on_placed(size_t /*size*/) override {}
    void on_writable() override {}
    void on_closed(Error /*reason*/) override {}
    void on_better_path() override { told = true; }
    bool told = false;
  } user;
  const auto inner = std::make_shared<NotingStack>();
  const auto stack = *with_fault_injection(inner, test_config("ms_inject_socket_failures=9"));
  EXPECT_EQ(stack->prepare().message(), "prepare");
  EXPECT_EQ(stack->listen(test_ip()).error().message(), "listen");
  EXPECT_EQ(stack->allocate(1).text(), "allocate");
  EXPECT_EQ(stack->pin({}).message(), "pin");
  EXPECT_EQ(stack->stats().queue_pairs, 7U);
  run_on(client.worker(), [&] {
    const auto socket = stack->connect(client.worker(), {});
    socket->start(user);
    EXPECT_EQ(socket->info().stack, "noting");
    socket->remote_memory();
    socket->on_session_ready({});
    socket->watch_for_better_path();
    inner->events->on_better_path();
    stack->drain(client.worker(), [&] { inner->calls += "done"; });
  });
  EXPECT_EQ(inner->calls, "remote_memory ready watch drain done");
  EXPECT_TRUE(user.told);
}

TEST_F(FaultInjection, AFailingSendCutsTheStreamAnywhereAndBothEndsLearnOfIt) {
  Host faulty({.options = "ms_inject_socket_failures=1"});
  const Buffer bytes = pattern(1000, 1);
  std::set<size_t> cuts;
  for (int round = 0; round < 10; ++round) {
    const auto [dialled, accepted] = test::link_up(faulty, listener);
    accepted.expect(bytes);
    dialled.send(bytes);
    ASSERT_TRUE(dialled.await_closed() && accepted.await_closed());
    EXPECT_EQ(dialled.reason().code(), Errc::connection_lost);
    EXPECT_LT(accepted.received_bytes(), bytes.size());
    cuts.insert(accepted.received_bytes());
  }
  EXPECT_GT(cuts.size(), 1U);
}

TEST_F(FaultInjection, AFailingReadBreaksAnAcceptedSocket) {
  Host faulty({.options = "ms_inject_socket_failures=1"});
  const auto [dialled, accepted] = test::link_up(client, faulty.serve());
  dialled.send(pattern(1000, 1));
  ASSERT_TRUE(accepted.await_closed() && dialled.await_closed());
  EXPECT_NE(accepted.reason().message().find("ms_inject_socket_failures"), std::string::npos);
  EXPECT_EQ(accepted.received_bytes(), 0U);
}

TEST_F(FaultInjection, FailuresComeAboutAsOftenAsAskedFor) {
  constexpr size_t kSockets = 50;
  Host faulty({.options = "ms_inject_socket_failures=20"});
  size_t sends = 0;
  for (size_t count = 0; count < kSockets; ++count) {
    Probe& dialled = test::link_up(faulty, listener).dialled;
    run_on(dialled.worker(), [&] {
      for (size_t own = 0; own < 1000 && dialled.taken_bytes() == own; ++own, ++sends) {
        dialled.send(pattern(1, 1));
      }
    });
  }
  // Chance goes outside these bounds less than once in a billion runs.
  EXPECT_GT(sends, kSockets * 6);
  EXPECT_LT(sends, kSockets * 50);
}

TEST_F(FaultInjection, OnlyPeersOfTheNamedTypesAreDelayed) {
  Host faulty({.options = "ms_inject_delay_probability=1 ms_inject_delay_max=1h "
                          "ms_inject_delay_type=mon,osd"});
  for (const EntityType type : {EntityType::client, EntityType::osd}) {
    const auto [dialled, accepted] = test::link_up(faulty, listener);
    dialled.with_socket([&](ConnectedSocket& socket) { socket.on_session_ready({type}); });
    // Were one delay of up to an hour over at once, the next would not be.
    for (int round = 0; round < 4; ++round) {
      accepted.send(pattern(1, 1));
      settle();
    }
    if (type == EntityType::client) {
      EXPECT_TRUE(dialled.await_received(4));
    } else {
      EXPECT_LT(dialled.events(), 5U);
    }
  }
}

TEST_F(FaultInjection, InternalDelaysHoldBackOpeningAndClosing) {
  constexpr std::chrono::milliseconds kDelay{30};
  Host faulty({.options = "ms_inject_internal_delays=30ms"});
  TimePoint began = faulty.worker().now();
  const auto [dialled, accepted] = test::link_up(faulty, listener);
  EXPECT_GE(faulty.worker().now() - began, kDelay);
  began = faulty.worker().now();
  accepted.close();
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_GE(faulty.worker().now() - began, kDelay);
}

}  // namespace
}  // namespace msgr::test
