// How one call ends, and what its handler sees.

#include "msg/rpc/RpcWire.h"
#include "test/msgr/rpc/RpcNode.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

TEST(Call, WorksBesidePlainMessagesUnderEveryPolicy) {
  for (const auto& [serving, calling] :
       {std::pair(Policy::stateless_server(), Policy::lossy_client()),
        {Policy::stateless_registered_server(), Policy::lossy_client()},
        {Policy::stateful_server(), Policy::lossless_client()},
        {Policy::lossless_peer(), Policy::lossless_peer()},
        {Policy::lossless_peer_reuse(), Policy::lossless_peer_reuse()}}) {
    RpcPair pair({osd({.policy = serving})},
                 {serving.server ? NodeOptions{.policy = calling} : osd({.policy = calling}, 1)});
    EXPECT_EQ(call(pair.channel, QueuedEcho{7})->body, 7U);
    pair.client.node.round_trip(pair.channel.connection());
    const Channel back = pair.server.rpc.channel(pair.server.node.await(Event::accept).connection);
    EXPECT_EQ(call(back, FastEcho{8})->body, 8U);
  }
}

TEST(Call, CarriesLargeDataBothWays) {
  RpcPair pair;
  const Buffer data = pattern(kMegabyte + 3, 1);
  EXPECT_EQ(pair.channel.call<uint64_t>(FastEcho{1}, data, {}, as_future).get()->data,
            BufferList(data));
}

TEST(Call, ToOurselvesPassesTheSameMemory) {
  RpcNode self({osd()});
  const Buffer data = self.node->allocate(kMegabyte);
  const Answer answer = call(self.rpc.channel(self.node->loopback()), QueuedEcho{1}, data);
  EXPECT_EQ(answer->data.buffers()[0].data(), data.data());
}

TEST(Call, MayBeAnsweredLaterFromAnyThreadAndInAnyOrder) {
  RpcPair pair;
  const Answers answers;
  pair.channel.call<uint64_t>(FastHold{}, {}, {.priority = kPriorityLow}, answers);
  Responder<uint64_t> first = pair.server.held.take();
  pair.channel.call<uint64_t>(QueuedHold{}, {}, {.priority = kPriorityHigh}, answers);
  Responder<uint64_t> second = pair.server.held.take();
  EXPECT_EQ(first.priority(), kPriorityLow);
  EXPECT_EQ(second.priority(), kPriorityHigh);
  second(2);
  second(3);
  EXPECT_FALSE(second);
  EXPECT_EQ(answers.first()->body, 2U);
  first(1);
  EXPECT_EQ(answers.await(2)[1]->body, 1U);
  must(call(pair.channel, FastEcho{}).error());
  EXPECT_EQ(answers.all().size(), 2U);
}

TEST(Call, AReplyKeepsItsRequestsPriority) {
  RpcPair pair = lossy_rpc_pair();
  const Answers answers;
  pair.channel.call<uint64_t>(FastHold{}, answers);
  Responder<uint64_t> ordinary = pair.server.held.take();
  pair.channel.call<uint64_t>(FastHold{}, {}, {.priority = kPriorityHigh}, answers);
  Responder<uint64_t> urgent = pair.server.held.take();
  jam(urgent.connection(), pair.client.node);
  ordinary(1);
  urgent(2);
  await_flush(urgent.connection());
  unjam(pair.client.node);
  EXPECT_EQ(answers.first()->body, 2U);
}

TEST(Call, GetsTheHandlersErrorOrItsSilence) {
  RpcPair pair;
  const Answers answers;
  for (int i = 0; i < 3; ++i) {
    pair.channel.call<uint64_t>(FastHold{}, answers);
  }
  // As if passed on from a call of the handler's own.
  pair.server.held.take().fail({Errc::refused, "no replica", Ran::no});
  pair.server.held.take().fail({});
  std::ignore = pair.server.held.take();
  const std::vector<Answer> got = answers.await(3);
  EXPECT_TRUE(failed(got[0], Errc::refused, Ran::yes));
  EXPECT_EQ(got[0].error().message(), "no replica");
  EXPECT_TRUE(failed(got[1], Errc::application, Ran::yes));
  EXPECT_TRUE(failed(got[2], Errc::unanswered, Ran::yes));
}

struct ShortEcho {
  static constexpr uint16_t kType = QueuedEcho::kType;
  void encode(Encoder& out) const { out.put(uint8_t{1}); }
  void decode(Decoder& /*in*/) {}
};

TEST(Call, ThatThePeerCannotUnderstandHasNotRun) {
  RpcPair pair({osd(), {.max_calls_per_connection = 1}});
  EXPECT_TRUE(failed(call(pair.channel, Unserved{}), Errc::no_such_method, Ran::no));
  EXPECT_TRUE(failed(call(pair.channel, ShortEcho{}), Errc::malformed, Ran::no));
  EXPECT_TRUE(call(pair.channel, QueuedEcho{})) << "the malformed one holds no room";
}

TEST(Call, AReplyOfAnotherTypeIsAnError) {
  RpcPair pair({.node = osd(), .more_handlers = [](Rpc& rpc) {
                  rpc.on<Unserved>([](Unserved /*request*/, Responder<Open> reply) { reply({9}); });
                }});
  const Recorder<Result<Reply<FastEcho>>> answers;
  pair.channel.call<FastEcho>(Unserved{}, answers);
  EXPECT_TRUE(mentions(answers.first().error(), "type 0x2 was expected"));
  EXPECT_EQ(answers.first().error().ran(), Ran::yes);
}

TEST(Call, ThatIsTooLargeFailsAndLeavesTheConnection) {
  RpcPair pair = lossy_rpc_pair("ms_max_message_bytes=64K");
  const ConnectionRef connection = pair.channel.connection();
  EXPECT_TRUE(
      failed(call(pair.channel, FastEcho{}, pattern(65 * kKilobyte, 1)), Errc::too_large, Ran::no));
  const Answers answers;
  pair.channel.call<uint64_t>(FastHold{}, answers);
  pair.server.held.take()(1, pattern(65 * kKilobyte, 1));
  EXPECT_TRUE(failed(answers.first(), Errc::too_large, Ran::yes));
  EXPECT_TRUE(connection->is_connected());
}

TEST(Call, ToAPeerWithoutAnRpcFailsAndDisturbsNothing) {
  Node plain(osd());
  RpcNode client;
  const Channel channel = client.channel_to(plain);
  for (int i = 0; i < 2; ++i) {
    EXPECT_TRUE(failed(call(channel, FastEcho{}), Errc::not_supported, Ran::no));
  }
  const Recorder<Error> closed;
  channel.open_stream(Open{}).close(closed);
  EXPECT_EQ(closed.first().code(), Errc::not_supported);
  client.node.round_trip(channel.connection());
  EXPECT_EQ(plain.counters().messages_received, 1U);
  EXPECT_EQ(plain.counters().faults, 0U);
}

TEST(Call, AnRpcThatWasNotAddedOrGetsAHandlerTooLateThrows) {
  RpcNode server({osd()});
  Node plain;
  EXPECT_THROW(server.rpc.channel(plain.connect_to(server.node)), std::invalid_argument);
  EXPECT_THROW(server.rpc.on<Unserved>([](Unserved, Responder<NoBody>) {}), std::logic_error);
  EXPECT_THROW(server.rpc.on_stream<Unserved>([](Unserved, Stream) {}), std::logic_error);
}

TEST(Call, ASecondHandlerForOneTypeIsReported) {
  RpcPair pair({.node = osd(), .more_handlers = [](Rpc& rpc) {
                  rpc.on_fast<QueuedEcho>(
                      [](QueuedEcho /*request*/, Responder<uint64_t> reply) { reply(99); });
                }});
  EXPECT_EQ(call(pair.channel, QueuedEcho{1})->body, 99U);
  EXPECT_TRUE(pair.server.node.logged("two handlers were added for calls of type 0x1"));
}

TEST(Deadline, ReachesTheHandler) {
  RpcPair pair;
  const Answers answers;
  pair.channel.call<uint64_t>(FastHold{}, {}, {.timeout = 1h}, answers);
  const Responder<uint64_t> timed = pair.server.held.take();
  EXPECT_LT(timed.time_left(), 1h);
  EXPECT_GT(timed.time_left(), 1h - kPatience);
  pair.channel.call<uint64_t>(FastHold{}, {}, {.timeout = Duration::max()}, answers);
  EXPECT_EQ(pair.server.held.take().time_left(), Duration::max());
}

TEST(Deadline, EndsTheCallAtBothEndsEvenIfTheLinkIsDead) {
  RpcPair pair = lossy_rpc_pair();
  Answers answers;
  Responder<uint64_t> reply = hold_briefly(pair, answers);
  pair.client.node.cable().black_hole();
  const Tally cancelled;
  reply.on_cancel(cancelled);
  EXPECT_TRUE(failed(answers.first(), Errc::timed_out, Ran::maybe));
  cancelled.await();
  EXPECT_TRUE(reply.cancelled());
}

TEST(Deadline, ThatHasPassedSendsNothing) {
  RpcPair pair;
  for (const Duration timeout : {Duration(0), Duration::min()}) {
    EXPECT_TRUE(failed(call(pair.channel, FastEcho{1}, {}, {.timeout = timeout}), Errc::timed_out,
                       Ran::no));
  }
  EXPECT_EQ(pair.client.node.counters().messages_sent, 1U);
}

TEST(Deadline, WithdrawsARequestThatIsStillQueued) {
  RpcPair pair = lossy_rpc_pair();
  jam(pair.channel.connection(), pair.server.node);
  EXPECT_TRUE(
      failed(call(pair.channel, FastEcho{1}, {}, {.timeout = 20ms}), Errc::timed_out, Ran::no));
  unjam(pair.server.node);
  must(call(pair.channel, FastEcho{2}).error());
  EXPECT_EQ(pair.server.echoed.all(), (std::vector<uint64_t>{0, 2}));
}

TEST(Deadline, ARequestThatExpiredInTheSocketOfAFrozenPeerIsNotRun) {
  RpcPair pair = lossy_rpc_pair();
  // The first call may itself have been slow, and the quickest one is the measure.
  for (int i = 0; i < 20; ++i) {
    must(call(pair.channel, FastEcho{0}).error());
  }
  Gate gate;
  pair.server.node.await(Event::accept).connection->post(gate.barrier());
  gate.await_arrival();
  // On a busy machine, it may expire before it has left.
  await([&] {
    return call(pair.channel, FastEcho{1}, {}, {.timeout = 10ms}).error().ran() == Ran::maybe;
  });
  std::this_thread::sleep_for(100ms);
  gate.open();
  must(call(pair.channel, FastEcho{0}).error());
  EXPECT_EQ(pair.server.echoed.all(), std::vector<uint64_t>(22, 0));
}

TEST(Cancel, ReachesAHandlerThatHoldsTheCall) {
  RpcPair pair;
  for (const bool fast : {true, false}) {
    const Answers answers;
    const CallId id = fast ? pair.channel.call<uint64_t>(FastHold{}, answers)
                           : pair.channel.call<uint64_t>(QueuedHold{}, answers);
    Responder<uint64_t> reply = pair.server.held.take();
    EXPECT_FALSE(reply.cancelled());
    const Tally cancelled;
    if (fast) {
      reply.on_cancel(cancelled);
    }
    pair.channel.cancel(id);
    pair.channel.cancel(id);
    EXPECT_TRUE(failed(answers.first(), Errc::cancelled, Ran::maybe));
    await([&] { return reply.cancelled(); });
    if (!fast) {
      reply.on_cancel(cancelled);
    }
    cancelled.await();
    reply(1);
    must(call(pair.channel, FastEcho{}).error());
    EXPECT_EQ(answers.all().size() + cancelled.count(), 2U);
  }
}

TEST(Cancel, WithdrawsARequestThatIsStillQueued) {
  RpcPair pair = lossy_rpc_pair();
  jam(pair.channel.connection(), pair.server.node);
  const Answers answers;
  pair.channel.cancel(pair.channel.call<uint64_t>(FastEcho{1}, answers));
  EXPECT_TRUE(failed(answers.first(), Errc::cancelled, Ran::no));
  unjam(pair.server.node);
  must(call(pair.channel, FastEcho{2}).error());
  EXPECT_EQ(pair.server.echoed.all(), (std::vector<uint64_t>{0, 2}));
}

TEST(Cancel, StopsARequestInTheDispatchQueue) {
  RpcPair pair;
  const Gate gate;
  pair.server.node.block_dispatch(gate);
  const Answers answers;
  const CallId id = pair.channel.call<uint64_t>(QueuedEcho{1}, answers);
  must(call(pair.channel, FastEcho{2}).error());
  pair.channel.cancel(id);
  EXPECT_TRUE(failed(answers.first(), Errc::cancelled, Ran::maybe));
  must(call(pair.channel, FastEcho{3}).error());
  gate.open();
  must(call(pair.channel, QueuedEcho{4}).error());
  EXPECT_EQ(pair.server.echoed.all(), (std::vector<uint64_t>{0, 2, 3, 4}));
}

TEST(Cancel, ThatFindsNoRequestIsForgottenButOnlyOnceNothingIsQueued) {
  RpcPair blocked;
  const Gate gate;
  blocked.server.node.block_dispatch(gate);
  const Answers answers;
  const CallId queued = blocked.channel.call<uint64_t>(QueuedEcho{1}, answers);
  must(call(blocked.channel, FastEcho{2}).error());
  blocked.channel.cancel(queued);
  ASSERT_FALSE(answers.first());
  must(call(blocked.channel, FastEcho{3}).error());

  // Each remembered cancellation swallows one later call, whose id it has.
  RpcPair idle;
  constexpr CallId kCancelled = 1000;
  const CallId latest = idle.channel.call<uint64_t>(FastEcho{}, Answers());
  for (CallId id = latest + 1; id <= latest + kCancelled; ++id) {
    send(idle.channel.connection(), detail::wire::make_cancel(id, 0));
  }
  CallId made = 0;
  while (!call(idle.channel, QueuedEcho{}, {}, {.timeout = 100ms})) {
    ASSERT_LT(++made, kCancelled);
  }
  EXPECT_GT(made, 0U);

  gate.open();
  must(call(blocked.channel, QueuedEcho{4}).error());
  EXPECT_EQ(blocked.server.echoed.all(), (std::vector<uint64_t>{0, 2, 3, 4}));
}

TEST(Cancel, FollowsTheLossOfTheCaller) {
  RpcPair pair;
  const Answers answers;
  pair.channel.call<uint64_t>(FastHold{}, answers);
  Responder<uint64_t> reply = pair.server.held.take();
  const Tally cancelled;
  reply.on_cancel(cancelled);
  pair.client.node.stop();
  ASSERT_EQ(answers.all().size(), 1U) << "shutdown completes it";
  EXPECT_TRUE(failed(answers.first(), Errc::closed, Ran::maybe));
  cancelled.await();
  EXPECT_TRUE(reply.cancelled());
}

}  // namespace
}  // namespace msgr::test
