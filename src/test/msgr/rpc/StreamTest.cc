#include "test/msgr/rpc/RpcNode.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

Result<BufferList> read(Stream& stream, Where where = Where::current()) {
  const Recorder<Result<BufferList>> chunks;
  stream.read(chunks);
  return chunks.first(where);
}

BufferList read_to_end(Stream& stream, Where where = Where::current()) {
  BufferList all;
  for (BufferList chunk; !(chunk = *read(stream, where)).empty();) {
    all.append(chunk);
  }
  return all;
}

Recorder<Error> write(Stream& stream, BufferList data) {
  const Recorder<Error> done;
  stream.write(std::move(data), done);
  return done;
}

Recorder<Error> close(Stream& stream) {
  const Recorder<Error> done;
  stream.close(done);
  return done;
}

TEST(Stream, CarriesBothDirectionsToTheirEnds) {
  RpcPair pair({.node = osd(), .stream = {.window_bytes = 200 * kKilobyte}});
  Stream opened = pair.channel.open_stream(Open{}, {.chunk_bytes = 70'000});
  const Buffer up = pattern(kMegabyte, 1);
  const Buffer down = pattern(300'001, 2);
  write(opened, up.slice(0, 5));
  write(opened, {});
  const Recorder<Error> written = write(opened, up.slice(5));
  const Recorder<Error> closed = close(opened);
  EXPECT_EQ(write(opened, up).first().code(), Errc::wrong_state);

  Stream accepted = pair.server.streams.take();
  write(accepted, down);
  const Recorder<Error> answered = close(accepted);
  EXPECT_EQ(read_to_end(accepted), BufferList(up));
  EXPECT_FALSE(written.first());
  EXPECT_FALSE(closed.first());
  EXPECT_TRUE(answered.all().empty()) << "nobody has read its end";
  EXPECT_EQ(read_to_end(opened), BufferList(down));
  EXPECT_FALSE(answered.first());
  EXPECT_TRUE(read(opened)->empty());
}

TEST(Stream, StaysWithinItsWindowAndHoldsUpNoCall) {
  constexpr size_t kChunk = 16 * kKilobyte;
  Policy throttled = Policy::stateless_server();
  throttled.connection_throttle_bytes = 2 * kChunk;
  RpcPair pair({.node = osd({.policy = throttled}), .stream = {.window_bytes = 4 * kChunk}});
  Stream opened = pair.channel.open_stream(Open{}, {.chunk_bytes = kChunk});
  const Recorder<Error> written = write(opened, pattern(100 * kChunk, 1));
  Stream accepted = pair.server.streams.take();
  const auto arrived_comes_to = [&](size_t chunks) {
    const auto arrived = [&] { return pair.server.node.counters().bytes_received / kChunk; };
    await([&] { return arrived() >= chunks; });
    for (int round = 0; round < 3; ++round) {
      must(call(pair.channel, FastEcho{}, {}, {.priority = kPriorityLow}).error());
    }
    return arrived() == chunks;
  };
  EXPECT_TRUE(arrived_comes_to(0)) << "nobody reads yet";
  const BufferList kept = *read(accepted);
  EXPECT_TRUE(arrived_comes_to(4)) << "the chunk in hand counts";
  must(read(accepted).error());
  EXPECT_TRUE(arrived_comes_to(5));
  accepted.set_window(10 * kChunk);
  EXPECT_TRUE(arrived_comes_to(11));
  EXPECT_TRUE(written.all().empty());
}

TEST(Stream, AllWindowsShareOneLimitWhichAnEndedStreamGivesBack) {
  RpcPair pair({osd(), {.max_total_window_bytes = kMegabyte}});
  Stream first = pair.channel.open_stream(Open{});
  Stream first_reader = pair.server.streams.take();
  first_reader.set_window(8 * kMegabyte);
  ASSERT_FALSE(write(first, pattern(kMegabyte, 1)).first());

  Stream second = pair.channel.open_stream(Open{});
  write(second, pattern(kMegabyte, 2));
  Stream second_reader = pair.server.streams.take();
  ASSERT_EQ(read(second_reader)->size(), 64 * kKilobyte);
  first_reader.abort();
  EXPECT_EQ(read(second_reader)->size(), StreamOptions().chunk_bytes);
}

TEST(Stream, ManyOnASlowLinkShareOneWindowOfTheSendQueue) {
  constexpr size_t kStreams = 8;
  constexpr size_t kChunk = 16 * kKilobyte;
  RpcPair pair = lossy_rpc_pair();
  std::vector<Stream> writers;
  std::vector<Stream> readers;
  for (size_t i = 0; i < kStreams; ++i) {
    writers.push_back(pair.channel.open_stream(Open{}, {.chunk_bytes = kChunk}));
    readers.push_back(pair.server.streams.take());
    readers.back().set_window(kMegabyte);
    ASSERT_FALSE(write(writers.back(), pattern(1, i)).first());
  }
  const ConnectionRef connection = pair.channel.connection();
  jam(connection, pair.server.node);
  const uint64_t jammed = connection->stats().send_queue_bytes;
  for (size_t i = 0; i < kStreams; ++i) {
    write(writers[i], pattern(kMegabyte, i));
    close(writers[i]);
  }
  const Recorder<bool> tried;
  connection->post([tried] { tried(true); });
  tried.first();
  // They began one by one: with a whole window, a half, a third, and so on.
  EXPECT_LT(connection->stats().send_queue_bytes, jammed + 3 * kMegabyte);

  unjam(pair.server.node);
  for (size_t i = 0; i < kStreams; ++i) {
    ASSERT_EQ(read(readers[i])->size(), 1U);
    EXPECT_EQ(read_to_end(readers[i]), BufferList(pattern(kMegabyte, i)));
  }
}

TEST(Stream, AnAbortReachesBothEndsFromEither) {
  RpcPair pair;
  for (const bool by_opener : {true, false}) {
    Stream opened = pair.channel.open_stream(Open{});
    Stream accepted = pair.server.streams.take();
    const Recorder<Error> written = write(opened, pattern(10, 1));
    (by_opener ? opened : accepted).abort({Errc::io_error, "disk full"});
    EXPECT_EQ(written.first().code(), Errc::io_error);
    EXPECT_EQ(written.first().message(), "disk full");
    EXPECT_EQ(read(accepted).error().message(), "disk full");
    EXPECT_EQ(close(accepted).first().code(), Errc::io_error);
  }
}

TEST(Stream, AReaderThatAbortsOnSeeingTheEndFailsTheClose) {
  RpcPair pair;
  Stream opened = pair.channel.open_stream(Open{});
  const Recorder<Error> closed = close(opened);
  const auto accepted = std::make_shared<Stream>(pair.server.streams.take());
  accepted->read(
      [accepted](const Result<BufferList>& /*end*/) { accepted->abort({Errc::corrupt, "bad"}); });
  EXPECT_EQ(closed.first().code(), Errc::corrupt);
}

TEST(Stream, ThatIsDroppedNeverLooksComplete) {
  RpcPair pair;
  Stream opened = pair.channel.open_stream(Open{});
  write(opened, pattern(10, 1));
  Stream accepted = pair.server.streams.take();
  EXPECT_EQ(read(accepted)->size(), 10U);
  opened = {};
  EXPECT_EQ(read(accepted).error().code(), Errc::cancelled);
}

TEST(Stream, MayBeDroppedOnceItIsClosingOrReadToTheEnd) {
  RpcPair pair;
  Stream opened = pair.channel.open_stream(Open{});
  write(opened, pattern(10, 1));
  const Recorder<Error> closed = close(opened);
  opened = {};
  auto accepted = std::make_shared<Stream>(pair.server.streams.take());
  EXPECT_EQ(read(*accepted)->size(), 10U);
  Stream& reader = *accepted;
  reader.read([last = std::move(accepted)](const Result<BufferList>& /*end*/) {});
  EXPECT_FALSE(closed.first()) << closed.first();
}

TEST(Stream, ThatCannotBeOpenedSaysWhy) {
  RpcPair pair({osd(), {.max_streams_per_connection = 1}});
  Stream unserved = pair.channel.open_stream(Unserved{});
  EXPECT_EQ(read(unserved).error().code(), Errc::no_such_method);
  Stream first = pair.channel.open_stream(Open{});
  Stream second = pair.channel.open_stream(Open{});
  EXPECT_EQ(read(second).error().code(), Errc::over_limit);
  Stream accepted = pair.server.streams.take();
  first.abort();
  EXPECT_EQ(read(accepted).error().code(), Errc::cancelled);
  const Stream third = pair.channel.open_stream(Open{});
  EXPECT_EQ(pair.server.streams.take().connection(), accepted.connection());
}

TEST(Stream, FailsIfItStalls) {
  RpcPair pair;
  Stream opened = pair.channel.open_stream(Open{});
  Stream impatient = pair.channel.open_stream(Open{}, {.stall_timeout = 20ms});
  const Recorder<Error> patient = write(opened, pattern(10, 1));
  EXPECT_EQ(write(impatient, pattern(10, 1)).first().code(), Errc::timed_out);
  EXPECT_TRUE(patient.all().empty());
}

TEST(Stream, WaitsForSendRoom) {
  RpcPair pair = lossy_rpc_pair("ms_send_queue_bytes=16K");
  Stream opened = pair.channel.open_stream(Open{}, {.chunk_bytes = 10'000});
  write(opened, pattern(500'000, 1));
  close(opened);
  Stream accepted = pair.server.streams.take();
  EXPECT_EQ(read_to_end(accepted), BufferList(pattern(500'000, 1)));
}

TEST(Stream, OutlastsABrokenSocketIfItIsLossless) {
  RpcPair pair = lossless_rpc_pair();
  pair.client.node.cable().cut_after_sending(300'000);
  Stream opened = pair.channel.open_stream(Open{});
  write(opened, pattern(kMegabyte, 1));
  const Recorder<Error> closed = close(opened);
  Stream accepted = pair.server.streams.take();
  EXPECT_EQ(read_to_end(accepted), BufferList(pattern(kMegabyte, 1)));
  EXPECT_FALSE(closed.first());
  EXPECT_GE(pair.client.node.counters().reconnects, 1U);
}

TEST(Stream, EndsWithABrokenSocketIfItIsLossyAndTheChannelOpensAnother) {
  RpcPair pair = lossy_rpc_pair();
  Stream opened = pair.channel.open_stream(Open{});
  Stream accepted = pair.server.streams.take();
  pair.client.node.cable().cut();
  EXPECT_EQ(read(opened).error().code(), Errc::connection_lost);
  EXPECT_FALSE(read(accepted));
  opened = pair.channel.open_stream(Open{});
  write(opened, pattern(10, 1));
  accepted = pair.server.streams.take();
  EXPECT_EQ(read(accepted)->size(), 10U);
}

TEST(Stream, ToOurselvesHasTwoEnds) {
  RpcNode self({osd()});
  Stream opened = self.rpc.channel(self.node->loopback()).open_stream(Open{});
  write(opened, pattern(10, 1));
  close(opened);
  Stream accepted = self.streams.take();
  EXPECT_EQ(read_to_end(accepted), BufferList(pattern(10, 1)));
}

}  // namespace
}  // namespace msgr::test
