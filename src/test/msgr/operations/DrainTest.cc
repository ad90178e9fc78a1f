#include "test/msgr/rpc/RpcNode.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

Recorder<Error> drain(const Node& node, Duration timeout = kPatience) {
  const Recorder<Error> done;
  node->drain(timeout, done);
  return done;
}

void await_notice(const ConnectionRef& connection) {
  await([&] { return connection->info().peer_leaving; });
  await_flush(connection);  // The worker tells the channels just after it has set the flag.
}

TEST(Drain, FinishesACallAndAStreamAndThePeerSeesAReasonAndNoFault) {
  RpcPair pair;
  const ConnectionRef connection = pair.channel.connection();
  const Answers answers;
  pair.channel.call<uint64_t>(QueuedHold{}, answers);
  Responder<uint64_t> held = pair.server.held.take();
  Stream writer = pair.channel.open_stream(Open{});
  Stream reader = pair.server.streams.take();

  const Recorder<Error> done = drain(pair.server.node);
  await_notice(connection);
  const Answer late = call(pair.channel, FastEcho{1}, {}, {.timeout = 100ms});
  EXPECT_TRUE(failed(late, Errc::timed_out, Ran::no));
  EXPECT_TRUE(mentions(late.error(), "the peer is leaving"));
  EXPECT_EQ(pair.channel.open_stream(Open{}).close(as_future).get().code(), Errc::peer_left);

  held(7, pattern(kMegabyte, 1));
  EXPECT_EQ(answers.first()->data, BufferList(pattern(kMegabyte, 1)));
  writer.write(pattern(10, 2), [](const Error& /*error*/) {});
  EXPECT_EQ(*reader.read(as_future).get(), BufferList(pattern(10, 2)));
  EXPECT_TRUE(done.all().empty()) << "the stream is still open";
  reader.abort();

  EXPECT_FALSE(done.first()) << done.first();
  EXPECT_EQ(pair.client.node.await(Event::reset).reason.code(), Errc::peer_left);
  EXPECT_EQ(pair.client.node.counters().faults, 0U);
  EXPECT_FALSE(pair.client.node.logged("warning")) << pair.client.node.log();
  pair.server.node->wait();
}

TEST(Drain, FinishesWhatWasQueuedAtEitherEnd) {
  Pair pair = lossy_pair();
  const Gate gate;
  pair.server.block_dispatch(gate);
  pair.server.cable().stall(Cable::Sockets::all);
  send_range(pair.dialled, 0, 40, 256 * kKilobyte, kEcho);
  const Recorder<Error> done = drain(pair.server);
  pair.server.cable().stall(Cable::Sockets::none);
  gate.open();
  EXPECT_FALSE(done.first()) << done.first();
  pair.client.receive_range(0, 40, 256 * kKilobyte);
}

TEST(Drain, StopsAcceptingAtOnce) {
  RpcPair pair({osd({.policy = Policy::stateless_server(), .address = unused_address()})});
  pair.channel.call<uint64_t>(FastHold{}, Answers());
  const Responder<uint64_t> held = pair.server.held.take();
  drain(pair.server.node);
  await_notice(pair.channel.connection());
  Node newcomer;
  newcomer.connect_to(pair.server.node);
  EXPECT_EQ(newcomer.await(Event::refused).reason.code(), Errc::refused);
}

TEST(Drain, DispatchesExactlyWhatItAcknowledgesToALosslessPeerThatNeverStopsSending) {
  Node server(osd({.policy = Policy::lossless_peer(), .address = unused_address()}));
  Node client({.policy = Policy::lossless_peer()});
  const ConnectionRef connection = client.round_trip(client.connect_to(server));
  const Recorder<Outcome> outcomes;
  uint64_t sent = 0;
  send(connection, numbered(sent++), {.on_outcome = outcomes});
  const Recorder<Error> done = drain(server);
  for (; done.all().empty(); std::this_thread::sleep_for(50us)) {
    send(connection, numbered(sent++), {.on_outcome = outcomes});
  }
  ASSERT_FALSE(done.first()) << done.first();
  await([&] { return !connection->is_connected(); });
  EXPECT_EQ(client.count(Event::reset), 0U);
  client.stop();
  const auto acknowledged =
      static_cast<size_t>(std::ranges::count(outcomes.await(sent), Outcome::acknowledged));
  EXPECT_GT(acknowledged, 0U);
  ASSERT_EQ(server.unread(), acknowledged);
  server.receive_range(0, acknowledged);
}

TEST(Drain, LosslessCallsWaitForTheNextLifeThoughTheyAreNotIdempotent) {
  const NodeOptions options =
      osd({.policy = Policy::stateful_server(), .address = unused_address()});
  std::optional<RpcNode> server(RpcNodeOptions{options});
  RpcNode client({.node = {.policy = Policy::lossless_client()}});
  const Channel channel = client.channel_to(server->node);
  must(call(channel, FastEcho{0}).error());
  const Answers answers;
  const Recorder<Error> done = drain(server->node);
  size_t made = 0;
  for (; done.all().empty(); std::this_thread::sleep_for(50us)) {
    channel.call<uint64_t>(QueuedEcho{++made}, answers);
  }
  const size_t ran = server->echoed.all().size() - 1;
  server.reset();
  server.emplace(RpcNodeOptions{options});
  for (const Answer& answer : answers.await(made)) {
    ASSERT_TRUE(answer) << answer.error();
  }
  EXPECT_EQ(ran + server->echoed.all().size(), made);
}

TEST(Drain, AServerForgetsTheSessionOfAClientThatHasLeft) {
  Pair pair = lossless_pair();
  EXPECT_FALSE(drain(pair.client).first());
  EXPECT_EQ(pair.server.await(Event::reset).reason.code(), Errc::peer_left);
}

TEST(Drain, DoesNotWaitForTheReturnOfAPeerThatHasLeft) {
  Pair pair(osd({.policy = Policy::stateful_server(), .address = unused_address()}),
            {.policy = Policy::lossless_client()});
  must(drain(pair.server).first());
  pair.client.await(Event::refused);
  send(pair.dialled, numbered(0));
  EXPECT_EQ(drain(pair.client, Duration::max()).first().code(), Errc::connection_lost);
}

TEST(Drain, EndsByItsEarliestDeadlineAndNamesWhatItCutOff) {
  RpcPair pair;
  const Answers answers;
  pair.channel.call<uint64_t>(FastHold{}, answers);
  const Responder<uint64_t> held = pair.server.held.take();
  const Recorder<Error> patient = drain(pair.server.node, Duration::max());
  EXPECT_EQ(drain(pair.server.node, 1s).first().code(), Errc::timed_out);
  EXPECT_EQ(patient.first().code(), Errc::timed_out);
  EXPECT_EQ(answers.first().error().ran(), Ran::maybe);
  EXPECT_TRUE(pair.server.node.logged("cuts off work on this connection"));
}

TEST(Drain, GivesUpOnASilentPeerOnlyIfThatHasEverything) {
  Pair lossy = lossy_pair();
  lossy.dialled->pause_delivery();
  send_range(lossy.accepted, 0, 3, 64 * kKilobyte);
  const Recorder<Error> patient = drain(lossy.server);

  Pair idle = lossless_pair();
  idle.client.cable().stall(Cable::Sockets::all);
  EXPECT_FALSE(drain(idle.server, Duration::max()).first());

  EXPECT_TRUE(patient.all().empty());
  lossy.dialled->resume_delivery();
  lossy.client.receive_range(0, 3, 64 * kKilobyte);
  EXPECT_FALSE(patient.first());
}

TEST(Drain, EndsBesideAPeerWhoseQueueIsNeverEmpty) {
  Pair pair = lossless_pair("ms_send_queue_bytes=8M ms_dispatch_throttle_bytes=256K");
  pair.server.set_hooks({.message = [](MessagePtr& message) {
    std::this_thread::sleep_for(1ms);
    message.reset();
  }});
  const Buffer data = pattern(64 * kKilobyte, 1);
  const std::jthread flood([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) {
      for (bool taken = true; taken;) {
        MessagePtr message = make_message(kQueued);
        message->data = data;
        taken = static_cast<bool>(pair.dialled->send_message(std::move(message)));
      }
    }
  });
  pair.client.await(Event::send_room);
  EXPECT_FALSE(drain(pair.server, Duration::max()).first());
}

TEST(Drain, OfTwoPeersThatKeepSendingAndCallingEndsAtBoth) {
  RpcNode one({osd({.policy = Policy::lossless_peer()}, 1)});
  RpcNode two({osd({.policy = Policy::lossless_peer()}, 2)});
  RpcNode third({osd()});
  const Channel heartbeats = one.channel_to(third.node);
  const std::array ways = {one.node.round_trip(one.node.connect_to(two.node)),
                           two.node.connect_to(one.node)};
  const Recorder<Error> first = drain(one.node, Duration::max());
  const Recorder<Error> second = drain(two.node, Duration::max());
  await([&] {
    for (const ConnectionRef& way : ways) {
      std::ignore = way->send_message(numbered(0, 0, kFast));
    }
    std::ignore = call(heartbeats, FastEcho{}, {}, {.timeout = Duration::max()});
    std::this_thread::sleep_for(5ms);
    return !first.all().empty() && !second.all().empty();
  });
}

TEST(Drain, DoesNotConfirmAFlushOfMessagesThatItDropped) {
  struct Slow : Dispatcher {
    bool ms_has_work_on(const ConnectionRef& /*connection*/, bool receiving) override {
      deaf = !receiving;
      return deaf && !finished;
    }
    std::atomic<bool> deaf = false;
    std::atomic<bool> finished = false;
  } slow;
  Node server(RpcNode::unstarted(osd()));
  server->add_dispatcher_tail(slow);
  must(server->bind(any_port()));
  must(server->start());
  Node client;
  const ConnectionRef connection = client.round_trip(client.connect_to(server));
  drain(server);
  await([&] { return slow.deaf.load(); });
  send(connection, numbered(1));
  const Recorder<Error> flushed;
  connection->close_after_flush(flushed);
  std::this_thread::sleep_for(50ms);
  slow.finished = true;
  EXPECT_EQ(flushed.first().code(), Errc::peer_left);
}

TEST(Drain, SaysIfAPeerThatIsAwayHasNotHadItsMessages) {
  Pair pair = lossless_pair();
  pair.client.stop();
  await_state(pair.accepted, ConnectionState::standby);
  send(pair.accepted, numbered(0));
  EXPECT_EQ(drain(pair.server).first().code(), Errc::connection_lost);
}

TEST(Drain, GivesWayToShutdownAndNeedsNoRunningMessenger) {
  RpcPair pair;
  pair.channel.call<uint64_t>(FastHold{}, Answers());
  const Responder<uint64_t> held = pair.server.held.take();
  const Recorder<Error> done = drain(pair.server.node, Duration::max());
  pair.server.node.stop();
  EXPECT_EQ(done.first().code(), Errc::closed);
  EXPECT_FALSE(drain(pair.server.node).first());
  EXPECT_FALSE(drain(Node({.start = Start::manually})).first());
}

}  // namespace
}  // namespace msgr::test
