#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "msg/Encoding.h"
#include "test/msgr/support/Pattern.h"
#include "test/msgr/tools/Inbox.h"

namespace msgr::test {
namespace {

void send_back(const Message& request, BufferList data) {
  MessagePtr reply = reply_to(request);
  reply->data = std::move(data);
  EXPECT_TRUE(request.connection()->send_message(std::move(reply)));
}

TEST(Bench, ReportsFiguresThatAgree) {
  const std::string json = good_bench(Server(), 500, {"--size", "1K", "--depth", "8"});
  const double rate = json_number(json, "ops_per_s");
  EXPECT_NEAR(rate, 500 / json_number(json, "seconds"), 0.01);
  EXPECT_NEAR(json_number(json, "bytes_per_s") / 1024, rate, 0.01);
  EXPECT_GT(json_number(json, "p50_us"), 0);
  EXPECT_LE(json_number(json, "p50_us"), json_number(json, "p99_us"));
  EXPECT_LE(json_number(json, "p99_us"), json_number(json, "seconds") * 1e6);
  EXPECT_GE(json_number(json, "copied_bytes"), 0);
}

TEST(Bench, VerifiesSmallAndLargePayloads) {
  const Server server;
  for (const char* size : {"0", "1", "4097", "1M"}) {
    good_bench(server, 6, {"--verify", "--size", size});
  }
  good_bench(server, 100, {"--verify", "--size", "64,4K,64K", "--depth", "3"});
}

TEST(Bench, DrawsSizesFromAListOfSizesAndRanges) {
  const Server server({"--throttle-bytes", "64K", "--throttle-messages", "8"});
  const std::string json = good_bench(server, 2000, {"--verify", "--size", "100,1K-3K"});
  EXPECT_EQ(json_number(json, "min_size"), 100);
  EXPECT_EQ(json_number(json, "size"), 1074);
  EXPECT_EQ(json_number(json, "max_size"), 3072);
  EXPECT_NEAR(json_number(json, "bytes_per_s") / json_number(json, "ops_per_s"), 1074, 80);
  for (const char* op : {"put", "get"}) {
    good_bench(server, 20, {"--op", op, "--verify", "--size", "1-20K"});
  }
}

TEST(Bench, NamesAMixThatMakesNoSense) {
  for (const char* sizes : {"8K-1K", "64,", "1K-", "1-2-3"}) {
    const Finished bench = run(client_command("bench", "127.0.0.1:1", {"--size", sizes}));
    EXPECT_NE(bench.status, 0);
    EXPECT_NE(bench.err.find("--size"), std::string::npos) << bench;
  }
}

TEST(Bench, SharesTheCountAmongConnections) {
  for (const char* policy : {"stateless_registered_server", "stateful_server"}) {
    const Server server({"--policy", policy, "--ms_async_op_threads=2"});
    for (const int count : {3, 203}) {
      good_bench(server, count, {"--connections", "5", "--verify", "--size", "64"});
    }
  }
}

TEST(Bench, WorksWithQueuedDispatch) {
  good_bench(Server({"--queued"}), 1000, {"--queued", "--verify", "--size", "64"});
}

TEST(Bench, WaitsForRoomInAFullSendQueue) {
  for (const char* policy : {"stateless_server", "stateful_server"}) {
    const Server server({"--policy", policy});
    good_bench(server, 100, {"--verify", "--ms_send_queue_bytes=10K"});
    good_bench(server, 100, {"--verify", "--ms_send_queue_bytes=10K", "--queued"});
  }
}

TEST(Bench, LosesNothingOfALosslessSessionWhileSocketsBreak) {
#ifdef NDEBUG
  constexpr int kTcpCount = 200000;
#else
  constexpr int kTcpCount = 20000;  // Unoptimised and sanitized builds are ten times slower.
#endif
  const std::string json = good_bench(
      Server({"--policy", "stateful_server"}), stack_name() == "posix" ? kTcpCount : 5000,
      {"--policy", "lossless_client", "--verify", "--ms_inject_socket_failures=200"});
  EXPECT_GT(json_number(json, "reconnects"), 0);
}

TEST(Bench, VerifiesPutsAndGets) {
  const Server server;
  for (const char* op : {"put", "get"}) {
    good_bench(server, 6, {"--op", op, "--verify", "--size", "300K", "--depth", "4"});
  }
}

TEST(Bench, PutsAndGetsOnSeveralConnectionsToAQueuedServer) {
  const Server server({"--queued"});
  for (const std::string op : {"put", "get"}) {
    const Words bench = {"--op", op, "--size", "100", "--connections", "2"};
    EXPECT_EQ(json_field(good_bench(server, 301, bench), "op"), '"' + op + '"');
    good_bench(server, 301, bench + Words{"--verify"});
  }
}

TEST(Bench, IsToldWhenItAsksForTooLargeARegion) {
  const Server server;
  EXPECT_TRUE(failed_with(
      run(client_command("bench", server.address,
                         {"--op", "put", "--verify", "--size", "1M", "--depth", "1025"})),
      "exposes at most 1 GiB"));
}

TEST(Bench, VerifyCatchesWrongBytesOfAPutOrGet) {
  // It exposes, and reads back, other noise than bench's.
  const TestPeer server([](MessagePtr request) {
    if (request->type != 0x7003) {
      return send_back(*request, pattern(4096, 1));
    }
    const ConnectionRef connection = request->connection();
    connection->expose(pattern(1 << 20, 1), Access::read_write,
                       [request = std::move(request)](Result<Exposure> exposure) {
                         const auto kept = std::make_shared<Exposure>(*std::move(exposure));
                         request->connection()->set_user_state(kept);
                         MessagePtr reply = reply_to(*request);
                         reply->front =
                             Encoder().put(kept->packed_key(), std::string()).to_buffer();
                         EXPECT_TRUE(request->connection()->send_message(std::move(reply)));
                       });
  });
  for (const std::string op : {"put", "get"}) {
    EXPECT_TRUE(failed_with(
        run(client_command("bench", server.address(), {"--op", op, "--verify", "--depth", "1"})),
        op + " 1 moved the wrong bytes"));
  }
}

TEST(Bench, KeepsExactlyTheDepthInFlight) {
  Inbox inbox;
  const TestPeer server(inbox.handler());
  Process bench(client_command("bench", server.address(), {"--depth", "3", "--size", "77"}));
  const std::array<MessagePtr, 3> requests = {inbox.take(), inbox.take(), inbox.take()};
  EXPECT_EQ(requests[0]->type, 0x7002);
  EXPECT_EQ(requests[0]->size(), 77U);
  send_back(*requests[0], {});
  EXPECT_EQ(inbox.take()->tid, 4U);

  // What it had in flight when stopped counts as errors.
  bench.signal(SIGINT);
  const Finished finished = bench.wait();
  EXPECT_TRUE(failed_with(finished, "interrupted"));
  EXPECT_TRUE(contains(finished.out, "completed   1 of 10000"));
  EXPECT_TRUE(contains(finished.out, " 3 errors"));
}

TEST(Bench, VerifyCatchesOneWrongByte) {
  const TestPeer server([](MessagePtr request) {
    const Buffer copy = Buffer::copy_of(request->data.to_string());
    copy.bytes().back() ^= static_cast<std::byte>(request->tid == 3 ? 1 : 0);
    send_back(*request, copy);
  });
  const Finished bench =
      run(client_command("bench", server.address(), {"--verify", "--depth", "1", "--json"}));
  EXPECT_TRUE(failed_with(bench, "request 3 differs"));
  EXPECT_EQ(json_number(bench.out, "completed"), 2);
  EXPECT_EQ(json_number(bench.out, "errors"), 1);
}

TEST(Bench, VerifyCatchesAnotherRequestsPayloadAndAWrongOrder) {
  for (const bool reorder : {false, true}) {
    Inbox inbox;
    const TestPeer server(inbox.handler());
    Process bench(client_command("bench", server.address(), {"--verify", "--count", "2"}));
    const MessagePtr first = inbox.take();
    const MessagePtr second = inbox.take();
    send_back(reorder ? *second : *first, second->data);
    EXPECT_TRUE(failed_with(bench.wait(), reorder ? "out of order" : "differs"));
  }
}

TEST(Bench, FailsWhenTheServerGoesAway) {
  for (const Policy& policy : {Policy::stateless_server(), Policy::stateful_server()}) {
    const ReservedPort port(test_ip());
    Inbox inbox;
    TestPeer server(inbox.handler(), {.policy = policy, .address = port.address()});
    Process bench(client_command("bench", server.address(), {"--policy", "lossless_client"}));
    inbox.take();
    server.messenger().shutdown();
    EXPECT_TRUE(failed_with(bench.wait(), "gave up on " + port.address().to_string()));
  }
}

TEST(Bench, ShowsProgressOnlyOnATerminal) {
  const Server server;
  const Words bench = client_command("bench", server.address, {"--count", "10"});
  EXPECT_EQ(run(bench).err, "");

  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  ASSERT_EQ(unlockpt(terminal), 0);
  EXPECT_EQ(run(bench, {.error_path = ptsname(terminal)}).status, 0);
  std::string shown;
  for (char letter = 0; read(terminal, &letter, 1) == 1;) {
    shown += letter;
  }
  close(terminal);
  EXPECT_TRUE(contains(shown, "\r100%  10 of 10"));
}

}  // namespace
}  // namespace msgr::test
