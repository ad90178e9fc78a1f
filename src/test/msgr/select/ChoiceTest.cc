#include <atomic>

#include "msg/async/Registration.h"
#include "test/msgr/select/FakeCandidate.h"
#include "test/msgr/stack/contract/Host.h"

namespace msgr::test {
namespace {

using std::chrono::milliseconds;

#define EXPECT_MENTIONS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

constexpr std::string_view kBanner = "ceph v2\n and so on";

/// Neither a candidate nor plain TCP.
class OtherStack final : public NetworkStack {
  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& /*address*/) override {
    return Error(Errc::not_supported, "unused");
  }
  std::unique_ptr<ConnectedSocket> connect(Worker& /*worker*/,
                                           const DialOptions& /*options*/) override {
    return nullptr;
  }
};

std::string skipped(Probe& probe) {
  std::string text;
  for (const auto& [stack, reason] : probe.info().skipped_stacks) {
    text.append("[").append(stack).append(": ").append(reason).append("]");
  }
  return text;
}

class AutoChoice : public testing::Test {
 protected:
  AutoChoice() { red.traits.retry_interval = blue.traits.retry_interval = std::chrono::hours(1); }

  Result<std::shared_ptr<NetworkStack>> make_auto(StackContext context) {
    using Made = Result<std::shared_ptr<NetworkStack>>;
    const StackFactory automatic = builtin_stacks().at("async+auto");
    context.stacks = {
        {"async+red", red.factory()},
        {"blue", blue.factory()},
        {"async+tcp2", builtin_stacks().at("async+posix")},
        {"async+absent", [](const StackContext&) { return Error(Errc::not_supported, "too old"); }},
        {"async+null", [](const StackContext&) { return Made(nullptr); }},
        {"async+other", [](const StackContext&) { return Made(std::make_shared<OtherStack>()); }},
        {"async+wrapper", automatic}};
    return automatic(context);
  }

  HostOptions listing(const std::string& list, const std::string& options = {}) {
    return {.options = "ms_async_auto_stacks=" + list + " " + options,
            .factory = [this](const StackContext& context) { return make_auto(context); },
            .log =
                [this](LogLevel level, std::string_view line) {
                  const std::lock_guard lock(mutex_);
                  warnings_ += level == LogLevel::warning ? std::string(line) + "\n" : "";
                }};
  }
  static HostOptions plain_tcp() { return {.factory = builtin_stacks().at("async+posix")}; }

  std::string complaint_about(const std::string& list) {
    StackContext context{.workers = {ThreadWorker::create({})}};
    context.config.set("ms_async_auto_stacks", list).check();
    const Error error = make_auto(context).error();
    EXPECT_EQ(error.code(), Errc::invalid_argument) << list;
    EXPECT_MENTIONS(error.message(), "ms_async_auto_stacks cannot be '" + list + "'");
    return error.message();
  }

  /// The dialler speaks first, as a listener under async+auto needs.
  static Link connect(Host& client, Listener& listener) {
    Probe& dialled = client.dial(listener.address());
    EXPECT_TRUE(dialled.await_connected());
    dialled.send(Buffer::copy_of(kBanner));
    Probe& accepted = listener.next();
    EXPECT_TRUE(accepted.await_received(kBanner.size()));
    EXPECT_TRUE(transfer(accepted, dialled, pattern(100_KiB, 1)));
    EXPECT_EQ(accepted.info().stack, dialled.info().stack);
    return {dialled, accepted};
  }

  std::string warnings() {
    const std::lock_guard lock(mutex_);
    return warnings_;
  }

  FakeCandidate red{"red"};
  FakeCandidate blue{"blue"};

 private:
  std::mutex mutex_;
  std::string warnings_;
};

TEST_F(AutoChoice, TheDiallersOrderDecides) {
  Host server(listing("red,blue,posix"));
  Listener& listener = server.serve();
  for (const auto& [list, expected] : {std::pair{"red,blue,posix", "red"},
                                       {"Blue,async+red,posix", "blue"},
                                       {"red,blue,red,async+red,posix", "red"},
                                       {"posix", "posix"}}) {
    Host client(listing(list));
    Probe& dialled = connect(client, listener).dialled;
    EXPECT_EQ(dialled.info().stack, expected);
    EXPECT_EQ(dialled.info().stack_reason + skipped(dialled), "");
  }
}

TEST_F(AutoChoice, EachStackThatIsPassedOverHasItsReason) {
  Host server(listing("red,blue,posix"));
  Listener& listener = server.serve();
  Host client(listing("red,blue,posix"));
  red.peer_too_far = true;
  Probe& second_best = connect(client, listener).dialled;
  EXPECT_EQ(second_best.info().stack, "blue");
  EXPECT_EQ(skipped(second_best), "[red: red does not reach that far]");
  EXPECT_EQ(second_best.info().stack_reason, "") << "it did not fall back to TCP";

  blue.refuses = true;
  const auto [dialled, accepted] = connect(client, listener);
  EXPECT_EQ(dialled.info().stack, "posix");
  EXPECT_EQ(skipped(dialled), "[red: red does not reach that far][blue: blue was refused]");
  EXPECT_EQ(dialled.info().stack_reason,
            "red: red does not reach that far. blue: blue was refused");
  EXPECT_EQ(accepted.info().stack_reason, "the peer dialled over TCP");
  EXPECT_EQ(red.dials, 0);
  EXPECT_EQ(warnings(), "using TCP for " + listener.address().to_string() + ": blue was refused\n");
}

TEST_F(AutoChoice, AnUnfitHostIsLoggedOnceAndCheckedAtEachDial) {
  Host server(listing("red,blue,posix"));
  Host client(listing("red,blue,posix"));
  red.host_unfit = true;
  for (int peer = 0; peer < 2; ++peer) {
    EXPECT_EQ(skipped(connect(client, server.serve()).dialled), "[red: red has no device]");
  }
  EXPECT_EQ(warnings(), "not using red: red has no device\n");
  red.host_unfit = false;
  EXPECT_EQ(connect(client, server.serve()).dialled.info().stack, "red");
}

TEST_F(AutoChoice, HistoryIsKeptByPeerAndCandidate) {
  Host server(listing("red,blue,posix"));
  Listener& listener = server.serve();
  Host client(listing("red,blue,posix"));
  red.refuses = true;
  connect(client, listener);
  red.refuses = false;
  EXPECT_EQ(skipped(connect(client, listener).dialled), "[red: red was refused]");
  EXPECT_EQ(red.dials, 1);
  EXPECT_EQ(blue.dials, 2);
  EXPECT_EQ(connect(client, server.serve()).dialled.info().stack, "red");
}

TEST_F(AutoChoice, APathThatDiedIsAvoided) {
  Host server(listing("red,posix"));
  Listener& listener = server.serve();
  Host client(listing("red,posix"));
  Probe& dialled = connect(client, listener).dialled;
  red.breaks = true;
  dialled.send(pattern(1, 1));
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_EQ(connect(client, listener).dialled.info().stack_reason, "red broke");
}

TEST_F(AutoChoice, APeerThatDoesNotKnowOneHelloStillGetsTheNext) {
  // To the listener the unknown hello is plain TCP, and a messenger then greets or hangs up.
  for (const bool hangs_up : {false, true}) {
    Host server(listing("blue,posix"));
    Listener& listener = server.serve([hangs_up](Probe& probe) {
      probe.set_hooks({.connected = [hangs_up](Probe& self) {
        if (self.info().stack == "posix") {
          hangs_up ? self.close() : self.send(Buffer::copy_of(kBanner));
        }
      }});
      probe.start();
    });
    Host client(listing("red,blue,posix"));
    Probe& dialled = client.dial(listener.address());
    ASSERT_TRUE(dialled.await_connected());
    EXPECT_EQ(dialled.info().stack, "blue");
    EXPECT_EQ(skipped(dialled), "[red: the peer does not know red]");
  }
}

TEST_F(AutoChoice, ACandidateMayFailWithinItsDial) {
  Host server(listing("red,posix"));
  Host client(listing("red,posix"));
  red.fails_at_once = true;
  EXPECT_EQ(connect(client, server.serve()).dialled.info().stack_reason, "red failed at once");
}

TEST_F(AutoChoice, APeerThatTcpCannotReachIsNotHeldAgainstACandidate) {
  const SocketAddress address = private_test_address();
  Host client(listing("red,blue,posix"));
  Probe& dialled = client.dial(address);
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_EQ(dialled.reason().code(), Errc::refused);
  EXPECT_EQ(red.dials + blue.dials, 0);

  Host server(listing("red,posix"));
  Listener& listener = server.listen(address);
  listener.start();
  EXPECT_EQ(connect(client, listener).dialled.info().stack, "red");
}

TEST_F(AutoChoice, AHelloMayComeByteByByte) {
  Host server(listing("red,blue,posix"));
  Listener& listener = server.serve();
  Host tcp(plain_tcp());
  for (const auto& [text, stack] : {std::pair{"msgr-bluec", "blue"}, {"msgr-blu?", "posix"}}) {
    Probe& dialled = tcp.dial(listener.address());
    ASSERT_TRUE(dialled.await_connected());
    for (const char byte : std::string_view(text)) {
      dialled.send(Buffer::copy_of(std::string(1, byte)));
      let_time_pass(server.worker(), milliseconds(2));
    }
    Probe& accepted = listener.next();
    EXPECT_EQ(accepted.info().stack, stack);
    EXPECT_TRUE(accepted.await_received(stack == blue.name ? 0 : 9));
  }
  EXPECT_EQ(red.accepts, 0);
  EXPECT_EQ(blue.accepts, 1);
}

TEST_F(AutoChoice, BytesThatWerePeekedAtReachAPausedUserAndItsDestination) {
  Host server(listing("red,posix"));
  Listener& listener = server.serve([](Probe& probe) {
    probe.set_receiving(false);
    probe.start();
  });
  Host tcp(plain_tcp());
  Probe& dialled = tcp.dial(listener.address());
  ASSERT_TRUE(dialled.await_connected());
  const Buffer bytes = pattern(1_MiB, 1);
  dialled.send(bytes);
  Probe& accepted = listener.next();
  accepted.expect(bytes);
  accepted.receive_into(Buffer::allocate(600_KiB));
  EXPECT_EQ(accepted.received_bytes(), 0);
  accepted.set_receiving(true);
  EXPECT_TRUE(accepted.await_received(bytes.size()));
  EXPECT_EQ(accepted.placed_bytes(), 600_KiB);
  EXPECT_GT(server.stack().stats().copied_bytes, 0);
}

TEST_F(AutoChoice, ASilentListenerCostsACandidateItsTimeout) {
  red.traits.dial_timeout = milliseconds(20);
  Host silent(plain_tcp());
  Host client(listing("red,posix"));
  Probe& dialled = client.dial(silent.serve().address());
  ASSERT_TRUE(dialled.await_connected());
  EXPECT_MENTIONS(dialled.info().stack_reason, "did not finish the set-up in time");
}

TEST_F(AutoChoice, CandidatesLeaveTcpSomeOfTheMessengersTime) {
  red.traits.dial_timeout = blue.traits.dial_timeout = std::chrono::hours(1);
  Host silent(plain_tcp());
  Host client(listing("red,blue,posix", "ms_connection_ready_timeout=90ms"));
  Probe& dialled = client.dial(silent.serve().address());
  ASSERT_TRUE(dialled.await_connected());
  EXPECT_EQ(dialled.info().stack, "posix");
  EXPECT_EQ(red.dials + blue.dials, 2);
}

TEST_F(AutoChoice, ASocketThatComesTooLateIsNotDestroyedWithinItsOwnEvent) {
  red.traits.dial_timeout = milliseconds(20);
  red.finishes_late = true;
  Host silent(plain_tcp());
  Host client(listing("red,posix"));
  Probe& dialled = client.dial(silent.serve().address());
  ASSERT_TRUE(dialled.await_connected());
  EXPECT_EQ(dialled.info().stack, "posix");
  EXPECT_FALSE(red.destroyed_within_done);
}

TEST_F(AutoChoice, TheChosenSocketIsAskedToWatchForABetterPath) {
  Host server(listing("red,posix"));
  Host client(listing("red,posix"));
  connect(client, server.serve()).dialled.with_socket(&ConnectedSocket::watch_for_better_path);
  EXPECT_EQ(red.watches, 1);
}

TEST_F(AutoChoice, ASilentDiallerIsDroppedAtTheDeadline) {
  Host server(listing("red,posix", "ms_connection_ready_timeout=50ms"));
  Listener& listener = server.serve();
  Host tcp(plain_tcp());
  for (const std::string_view start : {"", "msgr-r", "msgr-red"}) {
    Probe& dialled = tcp.dial(listener.address());
    ASSERT_TRUE(dialled.await_connected());
    dialled.send(Buffer::copy_of(start));
    EXPECT_TRUE(dialled.await_closed());
  }
  EXPECT_TRUE(listener.accepted().empty());
}

TEST_F(AutoChoice, ADiallerThatFallsSilentAfterThePrefixMakesWay) {
  Host server(listing("red,posix", "ms_max_handshakes=1 ms_connection_ready_timeout=1h"));
  Listener& listener = server.serve();
  Host tcp(plain_tcp());
  Probe& silent = tcp.dial(listener.address());
  ASSERT_TRUE(silent.await_connected());
  silent.send(Buffer::copy_of("msgr-red"));
  ASSERT_TRUE(eventually([&] { return red.accepts == 1; }));
  connect(tcp, listener);
  EXPECT_TRUE(silent.await_closed());
}

TEST_F(AutoChoice, AStackThatCannotBeMadeIsPassedOver) {
  // With no hello to wait for, the listener need not hear from the dialler.
  Host host(listing("absent,tcp2,posix"));
  const auto [dialled, accepted] = link_up(host, host.serve());
  EXPECT_EQ(skipped(dialled), "[absent: too old]");
  EXPECT_EQ(dialled.info().stack_reason, "too old");
  EXPECT_EQ(accepted.info().stack_reason, "too old");
}

TEST_F(AutoChoice, ABadListIsRefusedWithTheCause) {
  EXPECT_MENTIONS(complaint_about("green posix"), "'green' is not among the stacks: absent");
  EXPECT_MENTIONS(complaint_about("posix green"), "'green' is not among");
  EXPECT_MENTIONS(complaint_about(""), "must end with a plain TCP stack");
  EXPECT_MENTIONS(complaint_about("red blue"), "must end with a plain TCP stack");
  EXPECT_MENTIONS(complaint_about("red absent"), "absent: too old");
  EXPECT_MENTIONS(complaint_about("posix red"), "red would never be tried");
  EXPECT_MENTIONS(complaint_about("auto posix"), "auto itself");
  EXPECT_MENTIONS(complaint_about("wrapper posix"), "'wrapper' is not among");
  EXPECT_MENTIONS(complaint_about("other posix"), "other is no candidate");
  EXPECT_MENTIONS(complaint_about("null posix"), "null pointer");
  for (const char* prefix : {"msgr-", "msgr-red", "msgr-redder"}) {
    blue.traits.hello_prefix = prefix;
    EXPECT_MENTIONS(complaint_about("red blue posix"), "cannot be told from that of red");
  }
  for (const char* prefix : {"", "ce", "ceph v3"}) {
    blue.traits.hello_prefix = prefix;
    EXPECT_MENTIONS(complaint_about("blue posix"), "cannot be told from plain TCP");
  }
  red.traits.retry_interval = {};
  EXPECT_MENTIONS(complaint_about("red posix"), "retry_interval above 0");
}

TEST_F(AutoChoice, MemoryStatisticsAndDrainingCoverEveryCandidate) {
  blue.traits.prefers_own_memory = true;
  {
    HostOptions options = listing("red,blue,posix");
    options.workers = 2;
    const Host host(options);
    NetworkStack& stack = host.stack();
    EXPECT_EQ(stack.allocate(100).size(), 100);
    EXPECT_EQ(red.allocations, 0);
    EXPECT_EQ(blue.allocations, 1);

    const Buffer memory = Registration::attach(Buffer::allocate(100));
    EXPECT_FALSE(stack.pin(memory));
    EXPECT_EQ(red.pins + blue.pins, 2);
    blue.refuses = true;
    EXPECT_EQ(stack.pin(memory).message(), "blue cannot pin");
    blue.host_unfit = true;
    EXPECT_FALSE(stack.pin(memory));

    EXPECT_FALSE(stack.prepare());
    blue.bad_options = true;
    EXPECT_EQ(stack.prepare().message(), "blue is set up wrongly");

    EXPECT_EQ(stack.stats().pinned_bytes, 20);
    EXPECT_EQ(stack.stats().metrics.size(), 2);
  }
  EXPECT_EQ(red.drains, 2);
  EXPECT_EQ(blue.drains, 2);
}

TEST_F(AutoChoice, ACandidateAloneHasNoFallback) {
  Host alone({.factory = red.factory()});
  Host automatic(listing("blue,red,posix"));
  EXPECT_EQ(connect(automatic, alone.serve()).dialled.info().stack, "red");
  EXPECT_EQ(connect(alone, automatic.serve()).dialled.info().stack, "red");

  Host other({.factory = blue.factory()});
  Probe& dialled = alone.dial(other.serve().address());
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_EQ(dialled.reason().code(), Errc::stack_mismatch);
  EXPECT_MENTIONS(dialled.reason().message(), "ms_type here is async+red; use async+auto");
}

TEST_F(AutoChoice, ProbesGiveTheListenerNoSocketAndEndWithTheConnection) {
  red.traits.retry_interval = milliseconds(2);
  red.refuses = true;
  Host server(listing("red,posix"));
  Listener& listener = server.serve();
  Host client(listing("red,posix"));
  const auto [dialled, accepted] = connect(client, listener);
  let_time_pass(client.worker(), milliseconds(30));
  EXPECT_EQ(red.probes, 0) << "nobody asked for a better path";

  dialled.with_socket([](ConnectedSocket& socket) { socket.watch_for_better_path(); });
  ASSERT_TRUE(eventually([&] { return red.probes >= 2; }));
  accepted.close();
  ASSERT_TRUE(dialled.await_closed());
  const int probes = red.probes;
  let_time_pass(client.worker(), milliseconds(60));
  EXPECT_EQ(red.probes, probes);
  EXPECT_EQ(listener.accepted().size(), 1);
}

}  // namespace
}  // namespace msgr::test
