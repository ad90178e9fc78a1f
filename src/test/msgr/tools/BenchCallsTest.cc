// msgr bench --op call and --op stream, and msgr serve's side of them.

#include <future>

#include "msg/Future.h"
#include "msg/rpc/Rpc.h"
#include "test/msgr/tools/Command.h"
#include "tools/common/CallRequests.h"

namespace msgr::test {
namespace {

using tool::EchoCall;
using tool::OpenSink;
using tool::SinkCall;

/// A messenger that serves the handlers of `rpc`.
std::unique_ptr<Messenger> start_with(Rpc& rpc, const Policy& policy = Policy::stateless_server()) {
  std::unique_ptr<Messenger> messenger = *Messenger::create({.config = test_config()});
  messenger->set_default_policy(policy);
  messenger->add_dispatcher_head(rpc);
  messenger->bind(Address{test_ip()}).check();
  messenger->start().check();
  return messenger;
}

Finished bench_against(const Messenger& server, const Words& arguments) {
  return run(client_command("bench", to_string(server.addresses()), arguments));
}

/// Puts the stream that a client opens in `kept`, and gives its first chunk to `act`.
void on_first_chunk(Rpc& rpc, Stream& kept, std::function<void(const BufferList&)> act) {
  rpc.on_stream<OpenSink>([&kept, act = std::move(act)](OpenSink /*request*/, Stream stream) {
    kept = std::move(stream);
    kept.read([act](Result<BufferList> chunk) { act(*chunk); });
  });
}

TEST(BenchCalls, CallsAndStreamsWithAnyDispatchAndMix) {
  for (const Words& dispatch : {Words{}, Words{"--queued"}}) {
    const Server server(dispatch);
    for (const std::string op : {"call", "stream"}) {
      const std::string json = good_bench(server, 101, {"--op", op, "--size", "1K"});
      EXPECT_EQ(json_field(json, "op"), '"' + op + '"');
      EXPECT_NEAR(json_number(json, "bytes_per_s") / 1024, json_number(json, "ops_per_s"), 0.01);
      EXPECT_GT(json_number(json, "p99_us"), 0);
      good_bench(
          server, 41,
          {"--op", op, "--verify", "--size", "1-100,300K", "--depth", "3", "--connections", "2"});
    }
  }
}

TEST(BenchCalls, LeavesAConnectionWithoutAShareIdle) {
  good_bench(Server(), 1, {"--op", "stream", "--connections", "2"});
}

TEST(BenchCalls, WaitsForRoomInFullSendQueues) {
  const Server server({"--ms_send_queue_bytes=10K"});
  for (const char* op : {"call", "stream"}) {
    good_bench(server, 100, {"--op", op, "--verify", "--depth", "8", "--ms_send_queue_bytes=10K"});
  }
}

TEST(BenchCalls, LosesNothingOfALosslessSessionWhileSocketsBreak) {
  const Server server({"--policy", "stateful_server"});
  for (const char* op : {"call", "stream"}) {
    const std::string json = good_bench(
        server, 300,
        {"--op", op, "--verify", "--depth", "2", "--policy", "lossless_client",
         "--ms_inject_socket_failures=20", "--ms_initial_backoff=1ms", "--ms_max_backoff=2ms"});
    EXPECT_GT(json_number(json, "reconnects"), 0);
  }
}

TEST(BenchCalls, FailsClearlyAgainstAPeerWithoutCalls) {
  const TestPeer server([](MessagePtr message) { ADD_FAILURE() << "got type " << message->type; });
  for (const char* op : {"call", "stream"}) {
    EXPECT_TRUE(failed_with(run(client_command("bench", server.address(), {"--op", op})), "Rpc"));
  }
}

TEST(BenchCalls, ACallCarriesThePayloadAndADeadline) {
  Rpc rpc;
  rpc.on_fast<SinkCall>([](SinkCall /*call*/, Responder<NoBody> reply) {
    EXPECT_EQ(reply.request_data().size(), 77U);
    EXPECT_GT(reply.time_left(), std::chrono::seconds(500));
    EXPECT_LE(reply.time_left(), std::chrono::seconds(1000));
    reply.fail({Errc::application, "seen"});
  });
  EXPECT_TRUE(failed_with(bench_against(*start_with(rpc), {"--op", "call", "--size", "77",
                                                           "--count", "1", "--timeout", "1000"}),
                          "seen"));
}

TEST(BenchCalls, VerifyCatchesOneWrongByte) {
  const auto spoil = [](const BufferList& data) {
    Buffer copy = Buffer::copy_of(data.to_string());
    copy.bytes().back() ^= std::byte{1};
    return copy;
  };
  Stream stream;
  Rpc rpc;
  rpc.on_fast<EchoCall>(
      [&](EchoCall /*call*/, Responder<NoBody> reply) { reply({}, spoil(reply.request_data())); });
  on_first_chunk(rpc, stream, [&](const BufferList& chunk) {
    stream.write(spoil(chunk), [](const Error& /*error*/) {});
  });
  const auto server = start_with(rpc);
  EXPECT_TRUE(failed_with(bench_against(*server, {"--op", "call", "--verify"}), "call 1 differs"));
  EXPECT_TRUE(
      failed_with(bench_against(*server, {"--op", "stream", "--verify"}), "chunk 1 differs"));
}

TEST(BenchCalls, AStreamIsNotCompleteUntilTheServerHasReadItsEnd) {
  Stream stream;
  Rpc rpc;
  on_first_chunk(rpc, stream, [&](const BufferList& /*chunk*/) {
    stream.abort({Errc::application, "disk full"});
  });
  const Finished bench =
      bench_against(*start_with(rpc), {"--op", "stream", "--count", "1", "--json"});
  EXPECT_TRUE(failed_with(bench, "disk full"));
  EXPECT_EQ(json_number(bench.out, "completed"), 0);
}

TEST(BenchCalls, AClientThatAsksForAnEndlessWindowShutsOutNoOther) {
  const Server server;
  Rpc rpc;
  const auto client = start_with(rpc, Policy::lossy_client());
  Stream greedy = rpc.channel(client->connect_to(EntityType::osd, *Address::parse(server.address)))
                      .open_stream(OpenSink{.window_bytes = UINT64_MAX});
  ASSERT_FALSE(greedy.write(Buffer::copy_of("x"), as_future).get());
  good_bench(server, 3, {"--op", "stream", "--size", "1M"});
}

}  // namespace
}  // namespace msgr::test
