// Set-up against a peer that the test plays itself, on a TCP channel.

#include <netinet/in.h>

#include <list>

#include "msg/async/shm/Rendezvous.h"
#include "msg/async/shm/SharedMemory.h"
#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/shm/Mappings.h"
#include "test/msgr/stack/contract/Host.h"

namespace msgr::test {
namespace {

/// One end of a channel.
class Channel {
 public:
  explicit Channel(Probe& probe) : probe_(probe) {
    probe.set_hooks(
        {.received = [input = input_](Probe&, Bytes bytes) { *input += as_text(bytes); }});
    probe.start();
    EXPECT_TRUE(probe.await_connected());
  }

  Probe* operator->() const { return &probe_; }
  void send(const auto& message) {
    probe_.send(Buffer::copy_of(std::as_bytes(std::span(&message, 1))));
  }
  template <typename Message>
  Message receive() {
    Message message{};
    EXPECT_TRUE(probe_.await_received(taken_ + sizeof message));
    run_on(probe_.worker(),
           [&] { input_->copy(reinterpret_cast<char*>(&message), sizeof message, taken_); });
    taken_ += sizeof message;
    return message;
  }

 private:
  Probe& probe_;
  const std::shared_ptr<std::string> input_ = std::make_shared<std::string>();
  size_t taken_ = 0;
};

/// Whoever drops the last reference to `sender` waits, until `listener` is closed.
struct LingeringSocket {
  LingeringSocket() {
    listener.set_option(SOL_SOCKET, SO_RCVBUF, 4096);
    EXPECT_EQ(bind(listener.get(), test_ip().native(), test_ip().native_length()), 0);
    EXPECT_EQ(listen(listener.get(), 1), 0);
    const SocketAddress address = listener.local_address();
    EXPECT_EQ(connect(sender.get(), address.native(), address.native_length()), 0);
    const std::string filler(1_MiB, 'x');
    EXPECT_GT(::send(sender.get(), filler.data(), filler.size(), MSG_DONTWAIT), 4096);
    const linger hour{1, 3600};
    EXPECT_EQ(setsockopt(sender.get(), SOL_SOCKET, SO_LINGER, &hour, sizeof hour), 0);
  }

  /// `worker` is held meanwhile, so that it cannot drop its reference before ours is gone.
  void pass_to(const shm::PeerSocket& socket, Worker& worker) {
    run_on(worker, [&] { socket.send_memory(std::exchange(sender, SocketHandle())).check(); });
  }

  SocketHandle sender{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  SocketHandle listener{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

class ShmSetUp : public testing::Test {
 protected:
  Channel dial() { return Channel(tcp.make_socket({.peer = listener.address()})); }
  shm::Hello hello_for(const Channel& channel, uint64_t flags = 0) const {
    const SocketInfo info = channel->info();
    return {shm::kPrefix,
            flags,
            name,
            secret,
            {shm::channel_end(info.local), shm::channel_end(info.peer)}};
  }

  /// Plays a dialler up to where it would pass the memory.
  shm::Rendezvous::Caller meet(Channel& channel, uint64_t flags = 0) const {
    const shm::Rendezvous rendezvous = *shm::Rendezvous::open(name, errands);
    channel.send(hello_for(channel, flags));
    EXPECT_EQ(channel.receive<shm::Answer>().verdict, shm::Verdict::agreed);
    return *rendezvous.take_caller(hello_for(channel, flags));
  }
  /// Plays the rest, and returns the cause of any refusal once the acceptor has finished.
  std::string conclude(Channel& channel, const shm::Token& echo) const {
    channel.send(echo);
    const auto answer = channel.receive<shm::Answer>();
    channel->shutdown();
    EXPECT_TRUE(channel->await_closed());
    run_on(real.worker(), [] {});
    return answer.cause.data();
  }

  /// Plays an acceptor, or a stranger.
  shm::PeerSocket greet(const shm::Hello& hello) const {
    return *shm::Rendezvous::call(hello.name, {hello.secret, secret, hello.ends}, errands);
  }

  const shm::Errands errands{};
  const shm::Token name = *shm::random_token();
  const shm::Token secret = *shm::random_token();
  const shm::Answer agreed{shm::kPrefix, shm::Verdict::agreed, 0, {}};
  Host tcp{{.factory = builtin_stacks().at("async+posix")}};
  Listener& played = tcp.serve([](Probe&) {});
  Host real{{.log = [](LogLevel, std::string_view) {}}};
  Listener& listener = real.serve();
};

shm::Hello with_wrong_secret(shm::Hello hello) {
  hello.secret = hello.name;
  return hello;
}

TEST_F(ShmSetUp, TheDiallerPassesOverStrangersOnItsUnixSocketAndWaitsForNone) {
  const Probe& dialled = real.dial(played.address());
  Channel channel(played.next());
  const auto hello = channel.receive<shm::Hello>();
  std::array<LingeringSocket, 2> traps;
  const shm::PeerSocket before = greet(with_wrong_secret(hello));
  shm::PeerSocket own = greet(hello);
  const shm::PeerSocket after = greet(with_wrong_secret(hello));
  traps[0].pass_to(before, real.worker());
  traps[1].pass_to(after, real.worker());
  channel.send(agreed);
  EXPECT_EQ(channel.receive<shm::Token>(), secret);
  EXPECT_TRUE(own.receive_memory());
  EXPECT_FALSE(before.receive_memory() || after.receive_memory());
  channel.send(agreed);
  ASSERT_TRUE(dialled.await_connected());
  own.hang_up();
  EXPECT_TRUE(dialled.await_closed());
}

TEST_F(ShmSetUp, TheDiallerGivesNoMemoryToAStrangerOrToAListenerThatItsHelloWasRelayedTo) {
  for (const bool relayed : {false, true}) {
    const Probe& dialled = real.dial(played.address());
    Channel channel(played.next());
    auto hello = channel.receive<shm::Hello>();
    if (relayed) {
      hello.ends.acceptor = shm::channel_end(listener.address());
    }
    const shm::PeerSocket other = greet(relayed ? hello : with_wrong_secret(hello));
    channel.send(agreed);
    ASSERT_TRUE(dialled.await_closed());
    EXPECT_EQ(dialled.reason().code(), Errc::wrong_peer);
    EXPECT_FALSE(other.receive_memory());
  }
}

TEST_F(ShmSetUp, AListenerThatClosesInSilenceIsNotTakenForAnotherStack) {
  const Probe& dialled = real.dial(played.address());
  Channel(played.next())->close();
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_NE(dialled.reason().code(), Errc::stack_mismatch);
}

TEST_F(ShmSetUp, TheCauseOfARefusalReachesTheDiallerAsText) {
  const Probe& dialled = real.dial(played.address());
  shm::Answer answer{shm::kPrefix, shm::Verdict::failed, 0, {}};
  answer.cause.fill('x');
  std::string_view("no room\x1b").copy(answer.cause.data(), 8);
  Channel(played.next()).send(answer);
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_TRUE(mentions(dialled.reason(), "could not set up shared memory: no room"));
  EXPECT_FALSE(mentions(dialled.reason(), "\x1b"));
}

TEST_F(ShmSetUp, TheAcceptorWantsProofThatTheDiallerHoldsTheUnixSocket) {
  for (const bool proves : {false, true}) {
    Channel channel = dial();
    const auto caller = meet(channel);
    caller.socket.send_memory(*shm::SharedMemory::create()).check();
    EXPECT_EQ(conclude(channel, proves ? caller.secret : secret).empty(), proves);
    EXPECT_EQ(listener.accepted().size(), proves ? 1U : 0U);
  }
}

TEST_F(ShmSetUp, AProbeLeavesNothingBehindAndUnknownFlagsAreIgnored) {
  Channel channel = dial();
  const auto caller = meet(channel, shm::Hello::kProbe | 0x100U);
  caller.socket.send_memory(*shm::SharedMemory::create()).check();
  EXPECT_EQ(conclude(channel, caller.secret), "");
  EXPECT_TRUE(shm_mappings().empty());
  EXPECT_TRUE(listener.accepted().empty());
}

TEST_F(ShmSetUp, ADescriptorThatLingersStallsNoWorkerInPlaceOfTheMemoryOrAfterIt) {
  for (const bool after_memory : {false, true}) {
    LingeringSocket trap;
    Channel channel = dial();
    const auto caller = meet(channel);
    if (after_memory) {
      caller.socket.send_memory(*shm::SharedMemory::create()).check();
    }
    trap.pass_to(caller.socket, real.worker());
    EXPECT_EQ(conclude(channel, caller.secret),
              after_memory ? "" : "the dialler did not pass exactly one memfd");
    EXPECT_TRUE(!after_memory || listener.next().await_closed());
  }
}

TEST_F(ShmSetUp, StalledCallsCannotPileUp) {
  std::list<LingeringSocket> traps;
  const auto is_refused = [&] {
    const shm::Rendezvous rendezvous = *shm::Rendezvous::open(name, errands);
    Channel channel = dial();
    channel.send(hello_for(channel));
    if (channel.receive<shm::Answer>().verdict != shm::Verdict::agreed) {
      return true;
    }
    const auto caller = *rendezvous.take_caller(hello_for(channel));
    caller.socket.send_memory(*shm::SharedMemory::create()).check();
    traps.emplace_back().pass_to(caller.socket, real.worker());
    conclude(channel, secret);
    return false;
  };
  while (!is_refused()) {
    ASSERT_LE(traps.size(), 64U);
  }
  traps.clear();
  EXPECT_TRUE(eventually([&] { return !is_refused(); }));
}

TEST_F(ShmSetUp, AProxyIsNotBypassed) {
  const Probe& dialled = real.dial(played.address());
  Channel front(played.next());
  Channel back = dial();
  back.send(front.receive<shm::Hello>());
  front.send(back.receive<shm::Answer>());
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_TRUE(mentions(dialled.reason(), "through a proxy or a forwarded port"));
}

TEST_F(ShmSetUp, ADiallerThatIsNotHereIsToldSo) {
  Channel channel = dial();
  channel.send(hello_for(channel));
  EXPECT_EQ(channel.receive<shm::Answer>().verdict, shm::Verdict::unreachable);
}

}  // namespace
}  // namespace msgr::test
