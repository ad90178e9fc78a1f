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

TEST(Drain, DoesNotWaitOutItsDeadlineForAnIdlePeerThatIsFrozen) {
  Pair pair = lossy_pair();
  pair.client.cable().stall(Cable::Sockets::all);
  EXPECT_FALSE(drain(pair.server, Duration::max()).first());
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
