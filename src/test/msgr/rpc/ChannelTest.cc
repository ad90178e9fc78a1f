// Calls across faults, restarts and full queues.

#include <random>
#include <set>

#include "test/msgr/rpc/RpcNode.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

TEST(Channel, AfterABrokenSocketRepeatsOnlyWhatIsIdempotent) {
  RpcPair pair = lossy_rpc_pair();
  const Answers once;
  const Answers repeatable;
  pair.channel.call<uint64_t>(FastHold{}, once);
  pair.channel.call<uint64_t>(FastHold{}, pattern(100, 1), {.idempotent = true}, repeatable);
  const std::array lost = {pair.server.held.take(), pair.server.held.take()};
  pair.client.node.cable().cut();
  EXPECT_TRUE(failed(once.first(), Errc::connection_lost, Ran::maybe));
  Responder<uint64_t> again = pair.server.held.take();
  EXPECT_EQ(again.request_data(), BufferList(pattern(100, 1)));
  EXPECT_TRUE(again.repeated());
  EXPECT_FALSE(lost[1].repeated());
  again(5);
  EXPECT_EQ(repeatable.first()->body, 5U);
  EXPECT_EQ(pair.server.held.count(), 3U);
}

TEST(Channel, ALosslessCallDoesNotNoticeABrokenSocket) {
  RpcPair pair = lossless_rpc_pair();
  const Answers answers;
  pair.channel.call<uint64_t>(FastHold{}, answers);
  Responder<uint64_t> reply = pair.server.held.take();
  pair.client.node.cable().cut();
  reply(5);
  EXPECT_EQ(answers.first()->body, 5U);
  EXPECT_EQ(pair.server.held.count(), 1U);
}

TEST(Channel, RepeatsARequestThatHadNotLeft) {
  RpcPair pair = lossy_rpc_pair();
  const ConnectionRef first = pair.channel.connection();
  jam(first, pair.server.node);
  const Answers answers;
  pair.channel.call<uint64_t>(FastEcho{1}, answers);
  pair.client.node.cable().cut();
  await_state(first, ConnectionState::closed);
  unjam(pair.server.node);
  EXPECT_EQ(answers.first()->body, 1U);
  EXPECT_EQ(pair.server.echoed.all(), (std::vector<uint64_t>{0, 1}));
}

TEST(Channel, GivesUpAfterItsAttemptsAndRemembersThatItMayHaveRun) {
  RpcPair pair = lossy_rpc_pair();
  const Answers answers;
  pair.client.channel_to(pair.server.node, {.timeout = kPatience, .attempts = 2})
      .call<uint64_t>(FastHold{}, {}, {.idempotent = true}, answers);
  std::vector<Responder<uint64_t>> held;
  for (int attempt = 0; attempt < 2; ++attempt) {
    held.push_back(pair.server.held.take());
    pair.client.node.cable().cut();
  }
  EXPECT_TRUE(failed(answers.first(), Errc::connection_lost, Ran::maybe));

  const CallId id = pair.channel.call<uint64_t>(FastHold{}, {}, {.idempotent = true}, answers);
  held.push_back(pair.server.held.take());
  const ConnectionRef used = pair.channel.connection();
  pair.server.node.stop();
  await([&] { return pair.channel.connection() != used; });
  pair.channel.cancel(id);
  EXPECT_TRUE(failed(answers.await(2)[1], Errc::cancelled, Ran::maybe));
}

TEST(Channel, WaitsForAPeerThatIsNotUpYetAndSaysWhyItTimedOut) {
  for (const Policy& policy : {Policy::lossy_client(), Policy::lossless_peer()}) {
    const Address address = unused_address();
    RpcNode client({osd({.policy = policy}, 1)});
    const Channel channel = client.rpc.channel(client.node->connect_to(EntityType::osd, address));
    const Answers patient;
    channel.call<uint64_t>(FastEcho{1}, {}, {.timeout = kPatience}, patient);
    client.node.await(Event::refused);
    const Answer hasty = call(channel, FastEcho{2}, {}, {.timeout = 5ms});
    EXPECT_TRUE(failed(hasty, Errc::timed_out, Ran::no));
    EXPECT_TRUE(mentions(hasty.error(), "there is no connection"));
    const RpcNode server({osd({.policy = policy, .address = address})});
    EXPECT_EQ(patient.first()->body, 1U);
  }
}

TEST(Channel, DoesNotDialAgainForWhatCannotWork) {
  const RpcNode server({osd()});
  RpcNode client;
  const Channel channel =
      client.rpc.channel(client.node->connect_to(EntityType::mon, server.node.address()));
  EXPECT_TRUE(failed(call(channel, FastEcho{}), Errc::wrong_peer, Ran::no));
}

TEST(Channel, ARestartedPeerGetsOnlyIdempotentCallsEvenFromStandby) {
  const RpcNodeOptions options{
      osd({.policy = Policy::lossless_peer(), .address = unused_address()})};
  std::optional<RpcNode> server(options);
  RpcNode client({osd({.policy = Policy::lossless_peer()}, 1)});
  const Channel channel = client.channel_to(server->node);
  const Answers once;
  const Answers repeatable;
  channel.call<uint64_t>(FastHold{}, once);
  channel.call<uint64_t>(FastHold{}, {}, {.idempotent = true}, repeatable);
  const std::array lost = {server->held.take(), server->held.take()};
  await([&] { return channel.connection()->stats().send_queue_bytes == 0; });
  server.reset();
  await([&] { return !channel.connection()->is_connected(); });
  server.emplace(options);
  EXPECT_TRUE(failed(once.first(), Errc::peer_restarted, Ran::maybe));
  server->held.take()(5);
  EXPECT_EQ(repeatable.first()->body, 5U);
  EXPECT_EQ(server->held.count(), 1U);
}

TEST(Channel, MarkingDownFailsItsCallsAndTheNextOneDials) {
  RpcPair pair;
  const Answers answers;
  pair.channel.call<uint64_t>(FastHold{}, {}, {.idempotent = true}, answers);
  const Responder<uint64_t> held = pair.server.held.take();
  pair.channel.connection()->mark_down();
  EXPECT_TRUE(call(pair.channel, FastEcho{}));
  EXPECT_TRUE(failed(answers.first(), Errc::closed, Ran::maybe));
}

TEST(Channel, AndAResponderMayOutliveEverything) {
  std::optional<Channel> channel;
  Responder<uint64_t> reply;
  {
    RpcPair pair;
    channel = pair.channel;
    channel->call<uint64_t>(FastHold{}, Answers());
    reply = pair.server.held.take();
  }
  EXPECT_TRUE(reply.cancelled());
  reply(1);
  EXPECT_TRUE(failed(call(*channel, FastEcho{}), Errc::closed, Ran::no));
  const Recorder<Error> written;
  channel->open_stream(Open{}).write(pattern(1, 1), written);
  EXPECT_EQ(written.first().code(), Errc::closed);
}

TEST(Channel, WaitsForSendRoomInOrderAndWithinItsBound) {
  RpcPair pair =
      lossy_rpc_pair("ms_send_queue_bytes=64K", {.max_waiting_request_bytes = 100 * kKilobyte});
  jam(pair.channel.connection(), pair.server.node);
  const Answers answers;
  const Buffer data = pattern(30 * kKilobyte, 1);
  for (uint64_t number = 1; number <= 3; ++number) {
    pair.channel.call<uint64_t>(FastEcho{number}, data, {}, answers);
  }
  EXPECT_TRUE(failed(call(pair.channel, FastEcho{4}, data), Errc::queue_full, Ran::no));
  pair.channel.call<uint64_t>(FastEcho{5}, {}, {.priority = kPriorityHigh}, answers);
  unjam(pair.server.node);
  for (const Answer& answer : answers.await(4)) {
    EXPECT_TRUE(answer) << answer.error();
  }
  EXPECT_EQ(pair.server.echoed.all().at(1), 5U);
  EXPECT_EQ(pair.server.echoed.all().size(), 5U);
}

TEST(Channel, ALaterCallNeverRunsBeforeOneThatWasTurnedAway) {
  for (const bool cancel : {false, true}) {
    RpcPair pair({osd({.policy = Policy::stateless_server(), .cable = true}),
                  {.max_calls_per_connection = 1}},
                 {{.cable = true}});
    const Answers answers;
    pair.channel.call<uint64_t>(FastHold{}, answers);
    Responder<uint64_t> reply = pair.server.held.take();
    // The caller does not hear that its second call is turned away until it has sent the third.
    pair.client.node.cable().stall(Cable::Sockets::all);
    await_flush(pair.channel.connection());
    const CallId second = pair.channel.call<uint64_t>(FastEcho{1}, answers);
    await([&] { return pair.server.node.counters().messages_sent >= 2; });
    reply(0);
    pair.channel.call<uint64_t>(FastEcho{2}, answers);
    await([&] { return pair.server.node.counters().messages_sent >= 4; });
    if (cancel) {
      pair.channel.cancel(second);
      answers.await(1);
    }
    unjam(pair.client.node);
    answers.await(3);
    EXPECT_EQ(pair.server.echoed.all(),
              (cancel ? std::vector<uint64_t>{0, 2} : std::vector<uint64_t>{0, 1, 2}));
  }
}

TEST(Channel, AFastCallDoesNotWaitForAQueuedOneThatWasTurnedAway) {
  RpcPair pair({osd(), {.max_calls_per_connection = 1}});
  const Answers answers;
  pair.channel.call<uint64_t>(FastHold{}, answers);
  Responder<uint64_t> reply = pair.server.held.take();
  pair.channel.call<uint64_t>(QueuedEcho{1}, answers);
  await([&] { return pair.server.node.counters().messages_sent >= 2; });
  const Gate gate;
  pair.server.node.block_dispatch(gate);
  reply(0);
  EXPECT_TRUE(call(pair.channel, FastEcho{2}));
  gate.open();
  EXPECT_EQ(answers.await(2)[1]->body, 1U);
}

TEST(Channel, AReplyThatWaitsForAFrozenCallerIsDroppedAfterItsDeadline) {
  RpcPair pair = lossy_rpc_pair("ms_send_queue_bytes=64K");
  Answers answers;
  Responder<uint64_t> reply = hold_briefly(pair, answers);
  jam(reply.connection(), pair.client.node);
  const Tally freed;
  reply(1, pattern(100, 1).with_release(freed));
  freed.await();
  EXPECT_TRUE(reply.connection()->is_connected());
}

TEST(Channel, CanFailAtOnceWhileThePeerRefuses) {
  for (const Policy& policy : {Policy::lossy_client(), Policy::lossless_client()}) {
    RpcNode client({{.policy = policy}});
    const Channel channel =
        client.rpc.channel(client.node->connect_to(EntityType::osd, unused_address()),
                           {.timeout = kPatience, .fail_if_refused = true});
    for (int i = 0; i < 2; ++i) {
      EXPECT_TRUE(failed(call(channel, FastEcho{}), Errc::refused, Ran::no));
    }
  }
}

TEST(Channel, RepliesThatWaitForRoomAreBounded) {
  RpcPair pair =
      lossy_rpc_pair("ms_send_queue_bytes=64K", {.max_waiting_reply_bytes = 100 * kKilobyte});
  const Answers answers;
  std::vector<Responder<uint64_t>> held;
  for (int i = 0; i < 3; ++i) {
    pair.channel.call<uint64_t>(FastHold{}, answers);
    held.push_back(pair.server.held.take());
  }
  jam(held[0].connection(), pair.client.node);
  // They must not depend on the dispatch thread to hear of room.
  const Gate gate;
  pair.server.node.block_dispatch(gate);
  for (Responder<uint64_t>& reply : held) {
    reply(1, pattern(40 * kKilobyte, 1));
  }
  unjam(pair.client.node);
  const std::vector<Answer> got = answers.await(3);
  EXPECT_TRUE(failed(got[0], Errc::over_limit, Ran::yes));
  EXPECT_TRUE(got[1] && got[2]);
}

TEST(Channel, KeepsTheCallsThatABusyPeerHasNoRoomFor) {
  RpcPair pair({osd(), {.max_calls_per_connection = 2}});
  const Answers answers;
  constexpr size_t kCalls = 20;
  for (size_t i = 0; i < kCalls; ++i) {
    pair.channel.call<uint64_t>(QueuedHold{}, pattern(8, i), {}, answers);
  }
  await([&] { return pair.server.node.counters().messages_sent >= kCalls; });
  for (size_t i = 0; i < kCalls; ++i) {
    EXPECT_LE(pair.server.held.count(), i + 2);
    Responder<uint64_t> reply = pair.server.held.take();
    EXPECT_EQ(reply.request_data(), BufferList(pattern(8, i)));
    reply(i);
  }
  for (const Answer& answer : answers.await(kCalls)) {
    EXPECT_TRUE(answer) << answer.error();
  }
  EXPECT_EQ(pair.server.held.count(), kCalls);
}

TEST(Channel, ACallerThatReadsNoRepliesGetsNoMoreMade) {
  RpcPair pair = lossy_rpc_pair("ms_send_queue_bytes=64K");
  jam(pair.server.node.await(Event::accept).connection, pair.client.node);
  const Answers answers;
  constexpr size_t kCalls = 100;
  for (size_t i = 0; i < kCalls; ++i) {
    pair.channel.call<uint64_t>(FastEcho{i}, answers);
  }
  await([&] { return pair.server.node.counters().messages_received > kCalls; });
  EXPECT_EQ(pair.server.echoed.all().size(), 2U) << "the first call's, and one that waits";
  unjam(pair.client.node);
  for (const Answer& answer : answers.await(kCalls)) {
    EXPECT_TRUE(answer) << answer.error();
  }
  EXPECT_EQ(pair.server.echoed.all().size(), kCalls + 1);
}

TEST(Channel, ManyThreadsCallAndCancelAcrossFaults) {
  RpcPair pair = lossy_rpc_pair();
  constexpr size_t kThreads = 3;
  constexpr size_t kEach = 400;
  const Recorder<std::pair<uint64_t, Answer>> answers;
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (size_t thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        std::minstd_rand random(thread + 1);
        for (uint64_t number = thread * kEach + 1; number <= (thread + 1) * kEach; ++number) {
          const auto done = [answers, number](const Answer& answer) { answers({number, answer}); };
          const CallOptions options{.timeout = random() % 4 == 0 ? Duration(200us) : kPatience};
          const CallId id =
              random() % 2 == 0
                  ? pair.channel.call<uint64_t>(FastEcho{number}, {}, options, done)
                  : pair.channel.call<uint64_t>(QueuedEcho{number}, {}, options, done);
          if (random() % 4 == 0) {
            pair.channel.cancel(id);
          } else if (random() % 100 == 0) {
            pair.client.node.cable().cut();
          } else if (random() % 20 == 0) {
            std::ignore = call(pair.channel, Unserved{});
          }
        }
      });
    }
  }
  answers.await(kThreads * kEach);
  pair.client.node.stop();
  pair.server.node.stop();
  const std::vector<uint64_t> ran = pair.server.echoed.all();
  std::set<uint64_t> completed;
  for (const auto& [number, answer] : answers.all()) {
    EXPECT_TRUE(completed.insert(number).second) << number << " completed twice";
    const auto runs = std::ranges::count(ran, number);
    EXPECT_LE(runs, answer.error().ran() == Ran::no ? 0 : 1) << answer.error();
    EXPECT_TRUE(!answer || (answer->body == number && runs == 1));
  }
}

}  // namespace
}  // namespace msgr::test
