// How much memory is pinned, and what happens when little may be.
#include <sys/mman.h>

#include "test/msgr/rdma_faults/RdmaTest.h"

namespace msgr::test {
namespace {

using RdmaMemory = RdmaTest;

constexpr const char* kThreeWorkers = "ms_async_op_threads=3";

size_t occurrences(const std::string& text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

TEST_F(RdmaMemory, PinsAtMost64MiBAtRestAfterBulkTraffic) {
  Node server(lossy_server(kThreeWorkers));
  Node client(lossy_client(kThreeWorkers));
  const std::vector<ConnectionRef> connections = dial_many(client, server, 10);
  EXPECT_GT(gauges::pinned_bytes(), 0U);
  // Both ends are in this process, and still they stay within one process's allowance.
  EXPECT_LE(gauges::pinned_bytes(), 64 * kMegabyte);

  for (const ConnectionRef& connection : connections) {
    send(connection, numbered(1, 4 * kMegabyte));
  }
  await([&] { return server.unread() == connections.size(); });
  while (server.unread() > 0) {
    server.receive_range(1, 2, 4 * kMegabyte);
  }
  await([] { return gauges::pinned_bytes() <= 32 * kMegabyte; });
}

TEST_F(RdmaMemory, ThreeWorkersServe64ConnectionsUnderAnEightMiBLimit) {
  limit_locked_memory(8 * kMegabyte);
  const Recorder<std::string> log;
  NodeOptions server_options = lossy_server();
  NodeOptions client_options = lossy_client();
  // The limit is the process's, so both ends share one stack, which then has 128 sockets.
  server_options.messenger.workers = client_options.messenger.workers = *WorkerPool::create(
      {.config = node_config(kThreeWorkers),
       .log = [log](LogLevel, std::string_view line) { log(std::string(line)); }});
  Node server(server_options);
  Node client(client_options);
  const std::vector<ConnectionRef> connections = dial_many(client, server, 64);
  {
    const Load load(client, connections, {100, 20 * kKilobyte, 70 * kKilobyte}, 1);
    load.advance(3);
    load.finish();
  }
  client.set_hooks({});
  echo_all_sizes(client, connections[0], 9 * kMegabyte);

  EXPECT_EQ(server->stats().stack.queue_pairs, 128U);
  await([&] { return gauges::queue_pairs() == 128 + server->stats().stack.bulk_queue_pairs; });
  EXPECT_LE(gauges::pinned_bytes(), 8 * kMegabyte);
  ASSERT_EQ(log.all().size(), 1U) << testing::PrintToString(log.all());
  EXPECT_TRUE(mentions(log.first(), "locked-memory limit")) << log.first();
}

TEST_F(RdmaMemory, SizesSetByHandThatCannotFitNameTheNeedTheLimitAndTheSetting) {
  limit_locked_memory(8 * kMegabyte);
  Node node({.options = "ms_async_rdma_receive_buffers=4096", .start = Start::manually});
  const Error error = node->start();
  EXPECT_EQ(error.code(), Errc::no_resources);
  EXPECT_TRUE(mentions(error.message(), "ms_async_rdma_receive_buffers")) << error;
  EXPECT_TRUE(mentions(error.message(), "8388608")) << error;
  EXPECT_GE(occurrences(error.message(), "bytes"), 1U) << error;
}

TEST_F(RdmaMemory, MemoryMappedAgainAtOneAddressSendsItsNewBytes) {
  constexpr size_t kBytes = kMegabyte;
  // Without checksums, so that stale pages would show as wrong bytes.
  Pair pair(lossy_server("ms_crc_data=false"), lossy_client("ms_crc_data=false"));
  void* address = mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (uint64_t tid = 0; tid < 4; ++tid) {
    // MAP_FIXED unmaps the old pages, and leaves no moment at which another mapping could slip in.
    ASSERT_EQ(mmap(address, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                   -1, 0),
              address);
    const MutableBytes memory(static_cast<std::byte*>(address), kBytes);
    fill_pattern(memory, tid);
    const Tally released;
    MessagePtr message = numbered(tid);
    message->data = *pair.client->register_memory(memory, released);
    send(pair.dialled, std::move(message));
    pair.server.receive_range(tid, tid + 1, kBytes);
    released.await();
  }
  munmap(address, kBytes);
}

TEST_F(RdmaMemory, ConnectAndCloseCyclesLeaveEverythingWhereItStarted) {
  constexpr int kAtOnce = 10;
  const uint64_t objects = gauges::objects();
  Node server(lossy_server());
  Node client;
  await([&] { return gauges::objects() == objects; });  // Idle messengers close their devices.
  await_still(open_descriptors);
  const size_t descriptors = open_descriptors();
  const uint64_t pinned_bytes = gauges::pinned_bytes();
  for (int done = 0; done < gauges::churn_cycles() / repetitions_divisor(); done += kAtOnce) {
    mark_down(dial_many(client, server, kAtOnce));
  }
  // The messengers still run, so their shutdown cannot hide a leak.
  await([&] { return gauges::pinned_bytes() == pinned_bytes; });
  await([&] { return open_descriptors() == descriptors; });
  EXPECT_EQ(gauges::queue_pairs(), 0U);
  EXPECT_EQ(server->stats().stack.quarantined_bytes + client->stats().stack.quarantined_bytes, 0U);
}

}  // namespace
}  // namespace msgr::test
