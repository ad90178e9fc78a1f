// Set-up against a peer that the test plays itself, on a TCP channel.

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
        {.received = [heard = heard_](Probe&, Bytes bytes) { *heard += as_text(bytes); }});
    probe.start();
    EXPECT_TRUE(probe.await_connected());
  }

  Probe* operator->() const { return &probe_; }
  void say(const auto& message) {
    probe_.send(Buffer::copy_of(std::as_bytes(std::span(&message, 1))));
  }
  template <typename Message>
  Message hear() {
    Message message{};
    EXPECT_TRUE(probe_.await_received(taken_ + sizeof message));
    run_on(probe_.worker(),
           [&] { heard_->copy(reinterpret_cast<char*>(&message), sizeof message, taken_); });
    taken_ += sizeof message;
    return message;
  }

 private:
  Probe& probe_;
  const std::shared_ptr<std::string> heard_ = std::make_shared<std::string>();
  size_t taken_ = 0;
};

class ShmSetUp : public testing::Test {
 protected:
  Channel dial() { return Channel(tcp.make_socket({.peer = listener.address()})); }
  shm::Hello hello_for(const Channel& channel) const {
    return {shm::kPrefix,
            0,
            name,
            secret,
            shm::channel_end(channel->info().local),
            shm::channel_end(channel->info().peer)};
  }
  /// Connects to the dialler's Unix socket, and passes memory there.
  SocketHandle grant(const shm::Hello& hello, const shm::Token& claimed) const {
    SocketHandle socket = *shm::connect_to(hello.name);
    shm::send_grant(socket, {claimed, secret}, *shm::SharedMemory::create()).check();
    return socket;
  }

  const shm::Token name = *shm::random_token();
  const shm::Token secret = *shm::random_token();
  const shm::Answer granted{shm::kPrefix, shm::Verdict::granted, 0, {}};
  Host tcp{{.factory = builtin_stacks().at("async+posix")}};
  Listener& played = tcp.serve([](Probe&) {});
  Host real;
  Listener& listener = real.serve();
};

TEST_F(ShmSetUp, TheDiallerPassesOverStrangersOnItsUnixSocket) {
  const Probe& dialled = real.dial(played.address());
  Channel channel(played.next());
  const auto hello = channel.hear<shm::Hello>();
  const SocketHandle silent = *shm::connect_to(hello.name);
  const SocketHandle guessing = grant(hello, hello.name);
  SocketHandle own = grant(hello, hello.secret);
  channel.say(granted);
  EXPECT_EQ(channel.hear<shm::Token>(), secret);
  channel->close();
  ASSERT_TRUE(dialled.await_connected());
  own.hang_up();
  EXPECT_TRUE(dialled.await_closed());
}

TEST_F(ShmSetUp, TheDiallerTakesNoMemoryFromAStranger) {
  const Probe& dialled = real.dial(played.address());
  Channel channel(played.next());
  const auto hello = channel.hear<shm::Hello>();
  const SocketHandle guessing = grant(hello, hello.name);
  channel.say(granted);
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_FALSE(dialled.connected());
  EXPECT_EQ(dialled.reason().code(), Errc::wrong_peer);
}

TEST_F(ShmSetUp, TheCauseOfARefusalReachesTheDiallerAsText) {
  const Probe& dialled = real.dial(played.address());
  shm::Answer answer{shm::kPrefix, shm::Verdict::failed, 0, {}};
  answer.cause.fill('x');
  std::string_view("no room\x1b").copy(answer.cause.data(), 8);
  Channel(played.next()).say(answer);
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_TRUE(mentions(dialled.reason(), "could not set up shared memory: no room"));
  EXPECT_FALSE(mentions(dialled.reason(), "\x1b"));
}

TEST_F(ShmSetUp, TheAcceptorWantsProofThatTheDiallerHoldsTheUnixSocket) {
  for (const bool proves : {false, true}) {
    const SocketHandle own = *shm::listen_at(name);
    Channel channel = dial();
    channel.say(hello_for(channel));
    ASSERT_EQ(channel.hear<shm::Answer>().verdict, shm::Verdict::granted);
    const shm::Granted grant = *shm::take_grant(own, secret);
    channel.say(proves ? grant.secret : secret);
    ASSERT_TRUE(channel->await_closed());
    run_on(real.worker(), [] {});
    EXPECT_EQ(listener.accepted().size(), proves ? 1U : 0U);
  }
}

TEST_F(ShmSetUp, AProbeAndADiallerThatGivesUpLeaveNothingBehind) {
  for (const bool probes : {false, true}) {
    const SocketHandle own = *shm::listen_at(name);
    Channel channel = dial();
    shm::Hello hello = hello_for(channel);
    hello.flags = shm::Hello::kProbe | 0x100U;
    channel.say(hello);
    ASSERT_EQ(channel.hear<shm::Answer>().verdict, shm::Verdict::granted);
    if (probes) {
      channel.say(shm::take_grant(own, secret)->secret);
    } else {
      channel->close();
    }
    EXPECT_TRUE(eventually([] { return shm_mappings().empty(); }));
    run_on(real.worker(), [] {});
    EXPECT_TRUE(listener.accepted().empty());
  }
}

TEST_F(ShmSetUp, AProxyIsNotBypassed) {
  const Probe& dialled = real.dial(played.address());
  Channel front(played.next());
  Channel back = dial();
  back.say(front.hear<shm::Hello>());
  front.say(back.hear<shm::Answer>());
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_TRUE(mentions(dialled.reason(), "through a proxy or a forwarded port"));
}

TEST_F(ShmSetUp, ADiallerThatIsNotHereIsToldSo) {
  Channel channel = dial();
  channel.say(hello_for(channel));
  EXPECT_EQ(channel.hear<shm::Answer>().verdict, shm::Verdict::unreachable);
}

}  // namespace
}  // namespace msgr::test
