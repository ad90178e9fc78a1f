// A ReadyLink with no connection around it, whose peer is a bare Link that the test drives.

#include "msg/async/connection/ReadyLink.h"

#include <gtest/gtest.h>

#include "msg/auth/AuthRegistry.h"
#include "test/msgr/connection/SteppedWorker.h"

namespace msgr {
namespace {

using namespace std::chrono_literals;
using protocol::Stamp;
using protocol::Tag;

/// One end of a stream that takes everything, and delivers it in the next turn.
class PipeEnd final : public ConnectedSocket {
 public:
  PipeEnd(Worker& worker, SocketEvents*& own, SocketEvents*& other)
      : worker_(worker), own_(own), other_(other) {}

  void start(SocketEvents& events) override {
    own_ = &events;
    worker_.post([&events] { events.on_connected(); });
  }
  void send(BufferList& bytes) override {
    std::vector<std::byte> copy(bytes.size());
    std::exchange(bytes, {}).copy_to(copy);
    worker_.post([&other = other_, copy = std::move(copy)] {
      if (other != nullptr) {
        other->on_data(copy);
      }
    });
    if (std::exchange(fails_after_next_send, false)) {
      throw std::bad_alloc();
    }
  }
  void receive_into(BufferList /*destination*/) override { FAIL() << "no section is so large"; }
  void set_receiving(bool /*receiving*/) override {}
  void shutdown() override {}
  void close() override { own_ = nullptr; }
  SocketInfo info() const override { return {}; }

  bool fails_after_next_send = false;

 private:
  Worker& worker_;
  SocketEvents*& own_;
  SocketEvents*& other_;
};

/// Notes the frames that arrive, and answers none.
struct BarePeer final : Link::Owner {
  Error on_control(Tag tag, Bytes payload) override {
    if (tag == Tag::ack) {
      acks.push_back(protocol::load<uint64_t>(payload.data()));
    } else {
      (tag == Tag::keepalive ? keepalives : echoes)
          .push_back(protocol::load<uint32_t>(payload.data()));
    }
    return {};
  }
  Error on_head(Tag /*tag*/, Bytes head, const protocol::SectionSizes& /*sizes*/) override {
    messages.push_back(uint64_t{protocol::load<protocol::MessageHead>(head.data()).seq});
    link->receive_sections({&nothing, &nothing, &nothing});
    return {};
  }
  void on_link_failed(const Error& /*reason*/, bool /*hopeless*/) override { link.reset(); }

  LinkPtr link;
  BufferList nothing;
  std::vector<uint64_t> acks;
  std::vector<uint64_t> messages;
  std::vector<uint64_t> keepalives;  // The seconds of their stamps.
  std::vector<uint64_t> echoes;
};

class ReadyLinkTest : public testing::Test, public SessionOwner, public Sender::Owner {
 protected:
  using Numbers = std::vector<uint64_t>;

  static std::shared_ptr<MessengerCore> make_core(std::shared_ptr<Worker> worker) {
    MessengerOptions options;
    options.name = {EntityType::osd, 0};
    EXPECT_FALSE(options.config.set("ms_heartbeat_timeout", "20"));
    auto core = std::make_shared<MessengerCore>(options.name, options.config, Logger());
    core->auth = *AuthRegistry::create(options, core->log);
    core->slots = std::vector<WorkerSlot>(1);
    core->slots[0].worker = std::move(worker);
    return core;
  }

  ReadyLinkTest() {
    session.confirm();
    receiver.set_rules({session.policy(), nullptr});
    connect();
  }
  ~ReadyLinkTest() override {
    worker->run([this] {
      ready.close({});
      peer.link.reset();
    });
  }

  void connect() {
    BarePeer greeter;
    worker->run([&] {
      greeter.link = Link::start(activity, slot, std::make_unique<PipeEnd>(*worker, ours, theirs),
                                 std::nullopt, greeter);
      peer.link.reset();
      peer.link = Link::start(activity, slot, std::make_unique<PipeEnd>(*worker, theirs, ours),
                              Link::Target{{}, EntityType::osd}, peer);
    });
    our_end = &static_cast<PipeEnd&>(greeter.link->socket());
    worker->run([&] { ready.open(std::move(greeter.link), 1); });
  }

  template <typename Frame>
  void peer_sends(Frame frame) {
    write(peer.link->writer(), frame);
    peer.link->flush_soon();
    worker->run();
  }
  void peer_sends_message(uint64_t seq) {
    protocol::MessageHead head{};
    head.seq = seq;
    const BufferList none;
    peer.link->writer().write_frame(Tag::message, protocol::bytes_of(head), {&none, &none, &none});
    peer.link->flush_soon();
    worker->run();
  }
  void send_message(TimePoint expires_at = TimePoint::max()) {
    MessagePtr message = make_message(1);
    notes(*message).on_outcome = [this](Outcome outcome) { outcomes.push_back(outcome); };
    notes(*message).expires_at = expires_at;
    MessageAccess::weigh(*message);
    ASSERT_FALSE(room.account.take(charge_of(*message)));
    sender.push(std::move(message));
    worker->run([this] { ready.flush_soon(); });
  }
  bool close() {
    const bool useful = ready.was_useful();
    worker->run([this] { ready.close({Errc::connection_lost, "cut"}); });
    return useful;
  }

  void on_messages_settled(bool /*by_peer*/) override {}
  void on_unsent(uint64_t /*tag*/) override {}
  void on_peer_type(EntityType /*type*/) override {}
  void on_peer_restarted(bool /*discard_queue*/) override {}
  void on_resumed(uint64_t /*seq*/) override {}
  void on_link_ready(LinkPtr&& /*link*/, const ConnectionInfo& /*peer*/, uint64_t /*id*/) override {
  }
  void adopt(const IncomingDial& /*incoming*/, bool /*peer_restarted*/) override {}
  void on_own_request(const IncomingDial& /*incoming*/) override {}
  void on_race_won() override {}
  void on_race_lost() override {}
  void on_better_path() override {}
  void on_peer_leaving() override {}
  void on_probe_answered() override { ++probes_answered; }
  void on_link_lost(const Error& reason, bool /*hopeless*/) override { reset(reason); }
  void reset(const Error& reason) override {
    lost = reason;
    ready.close(reason);
  }

  int probes_answered = 0;
  std::vector<Outcome> outcomes;
  PipeEnd* our_end = nullptr;
  Error lost;
  SocketEvents* ours = nullptr;
  SocketEvents* theirs = nullptr;
  std::shared_ptr<test::SteppedWorker> worker = std::make_shared<test::SteppedWorker>();
  std::shared_ptr<MessengerCore> core = make_core(worker);
  std::shared_ptr<Activity> activity = std::make_shared<Activity>(core);
  WorkerSlot& slot = core->slots[0];
  Status status{1, {}, slot, core->log};
  Notifier notifier{*core, status};
  SendRoom room{*core, status, notifier};
  protocol::Session session{Policy::lossless_peer()};
  Sender sender{*this, status, room.account};
  Receiver receiver{*core, status, notifier.inbox()};
  ReadyLink ready{*this, *core, status, session, sender, room, receiver};
  BarePeer peer;
};

TEST_F(ReadyLinkTest, AMessageIsAcknowledgedAndItsDuplicateDropped) {
  core->dispatch_queue->discard(notifier.inbox());  // Nobody would run the queue.
  peer_sends_message(1);
  peer_sends_message(1);
  EXPECT_EQ(peer.acks, Numbers{1});
  EXPECT_EQ(status.stats().counters.messages_received, 1U);
  EXPECT_EQ(status.stats().counters.duplicates_dropped, 1U);
  EXPECT_TRUE(close());
}

TEST_F(ReadyLinkTest, WhatWasNotAcknowledgedGoesAgainOnTheNextSocket) {
  send_message();
  send_message();
  peer_sends(protocol::Ack{1});
  EXPECT_TRUE(close());
  connect();
  EXPECT_EQ(peer.messages, (Numbers{1, 2, 2}));
  EXPECT_FALSE(close()) << "nothing was acknowledged on this socket";
}

TEST_F(ReadyLinkTest, AnExpiredMessageIsNotBegunEvenIfNoTimerHasRun) {
  send_message(status.now());
  EXPECT_TRUE(sender.empty());
  EXPECT_EQ(room.account.bytes(), 0U);
  send_message(status.now() + Duration(1));
  EXPECT_EQ(peer.messages, Numbers{1});
}

TEST_F(ReadyLinkTest, WhatASocketTookBeforeItRanOutOfMemoryMayHaveArrived) {
  our_end->fails_after_next_send = true;
  send_message();
  EXPECT_EQ(lost.code(), Errc::no_resources);
  EXPECT_EQ(peer.messages, Numbers{1});
  sender.discard_all();
  EXPECT_EQ(outcomes, std::vector{Outcome::unknown});
}

TEST_F(ReadyLinkTest, AKeepaliveIsEchoedButAHeartbeatIsNot) {
  peer_sends(protocol::Keepalive{{Stamp::kHeartbeat, 1000}});
  peer_sends(protocol::Keepalive{{77, 0}});
  EXPECT_EQ(peer.echoes, Numbers{77});
}

TEST_F(ReadyLinkTest, OnlyTheEchoOfThisSocketsProbeCounts) {
  const protocol::KeepaliveAck echo{{Stamp::kFlush, 0}};
  peer_sends(echo);
  EXPECT_EQ(probes_answered, 0);
  worker->run([this] { ready.send_probe(); });
  EXPECT_EQ(peer.keepalives, (Numbers{Stamp::kHeartbeat, Stamp::kFlush}));
  peer_sends(echo);
  EXPECT_EQ(probes_answered, 1);
  close();
  connect();
  peer_sends(echo);
  EXPECT_EQ(probes_answered, 1);
}

TEST_F(ReadyLinkTest, HeartbeatsKeepThePaceThatThePeerAskedFor) {
  peer_sends(protocol::Keepalive{{Stamp::kHeartbeat, 2000}});
  peer.keepalives.clear();
  worker->advance(7s);
  EXPECT_EQ(peer.keepalives, Numbers(3, Stamp::kHeartbeat));
}

TEST_F(ReadyLinkTest, ASilentPeerIsLostAndLeavesNoTimer) {
  worker->advance(19s);
  EXPECT_TRUE(ready.is_open());
  worker->advance(6s);
  EXPECT_EQ(lost.code(), Errc::timed_out);
  EXPECT_FALSE(ready.is_open());
  EXPECT_EQ(worker->live_handles(), 1U) << "only the peer's link has one";
}

TEST_F(ReadyLinkTest, AfterMarkDownThePeersTransfersAreNotEvenLookedAt) {
  status.set_closed({Errc::closed, "marked down"});
  const BufferList none;
  peer.link->writer().write_frame(Tag::remote_access, as_bytes("head"), {&none, &none, &none});
  peer.link->flush_soon();
  worker->run();
  EXPECT_EQ(lost.code(), Errc::closed);
}

TEST_F(ReadyLinkTest, AFrameOfTheHandshakeIsAProtocolError) {
  peer_sends(protocol::ReconnectOk{0});
  EXPECT_EQ(lost.code(), Errc::protocol_error);
}

}  // namespace
}  // namespace msgr
