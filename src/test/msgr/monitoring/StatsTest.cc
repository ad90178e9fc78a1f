// Each cause of slowness shows in the figure that is meant for it.

#include "test/msgr/monitoring/Scenes.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

TEST(Histogram, ABucketTakesItsUpperBoundAndNothingLonger) {
  EXPECT_EQ(Histogram::upper_bound(0), 1us);
  EXPECT_EQ(Histogram::upper_bound(10), 1024us);
  for (size_t bucket = 0; bucket + 1 < Histogram::kBuckets; ++bucket) {
    EXPECT_EQ(Histogram::bucket_of(Histogram::upper_bound(bucket)), bucket);
    EXPECT_EQ(Histogram::bucket_of(Histogram::upper_bound(bucket) + 1ns), bucket + 1);
  }
  EXPECT_EQ(Histogram::upper_bound(Histogram::kBuckets - 1), Duration::max());
  EXPECT_EQ(Histogram::bucket_of(Duration::max()), Histogram::kBuckets - 1);
  EXPECT_EQ(Histogram::bucket_of(0ns), 0U);
  EXPECT_EQ(Histogram::bucket_of(Duration::min()), 0U);
}

TEST(Histogram, AQuantileLiesInItsBucket) {
  Histogram times;
  EXPECT_EQ(times.quantile(0.5), 0ns);
  times.counts[3] = 80;
  times.counts[10] = 20;
  EXPECT_EQ(times.count(), 100U);
  EXPECT_EQ(times.quantile(0), 4us);
  EXPECT_EQ(times.quantile(0.4), 6us);
  EXPECT_EQ(times.quantile(0.8), 8us);
  EXPECT_EQ(times.quantile(0.9), 768us);
  EXPECT_EQ(times.quantile(1), 1024us);
  EXPECT_EQ(times.quantile(7), 1024us);
  EXPECT_EQ(times.quantile(-1), 4us);
  times.counts.back() = 1;
  EXPECT_EQ(times.quantile(1), Histogram::upper_bound(Histogram::kBuckets - 2));
}

/// How many of the durations are in the bucket of `time`, or a later one.
uint64_t at_least(const Histogram& times, Duration time) {
  uint64_t count = 0;
  for (size_t bucket = Histogram::bucket_of(time); bucket < Histogram::kBuckets; ++bucket) {
    count += times.counts[bucket];
  }
  return count;
}

TEST(Stats, ASlowHandlerShowsForItsConnectionItsWorkerAndTheMessenger) {
  for (const uint16_t type : {kQueued, kFast}) {
    SCOPED_TRACE(type);
    Pair pair;
    slow_down(pair.server, 5ms);
    for (uint64_t tid = 0; tid < 3;
         ++tid) {  // One at a time, as only a sample of a burst is timed.
      send(pair.dialled, numbered(tid, 10, type));
      await([&] { return pair.server->stats().latencies.handler.count() == tid + 1; });
    }
    pair.server.stop();
    const ConnectionStats connection = pair.accepted->stats();
    const MessengerStats messenger = pair.server->stats();
    for (const Latencies& latencies : {connection.latencies, messenger.latencies,
                                       messenger.workers.at(connection.worker).latencies}) {
      EXPECT_EQ(at_least(latencies.handler, 5ms), 3U);
      EXPECT_GE(latencies.handler.sum, 15ms);
      EXPECT_EQ(latencies.receive.count(), 3U);
      EXPECT_EQ(latencies.send.count(), 0U);
    }
    EXPECT_EQ(messenger.workers.at(connection.worker).counters.bytes_received, 30U);
    EXPECT_EQ(messenger.workers.at(1 - connection.worker).latencies.handler.count(), 0U);
    EXPECT_EQ(pair.dialled->stats().latencies.handler.count(), 0U);
  }
}

TEST(Stats, ABusyDispatchThreadShowsInTheQueueAndThenInReceiveLatency) {
  Pair pair;
  const Gate gate;
  pair.server.block_dispatch(gate);
  send_range(pair.dialled, 0, 1, 1000);
  await([&] { return pair.accepted->stats().dispatch_queue_bytes >= 1000; });
  EXPECT_EQ(pair.server->stats().dispatch_queue_messages, 1U);
  std::this_thread::sleep_for(20ms);
  gate.open();
  pair.server.receive();
  EXPECT_EQ(at_least(pair.accepted->stats().latencies.receive, 20ms), 1U);
  EXPECT_EQ(pair.accepted->stats().dispatch_queue_bytes, 0U);
}

TEST(Stats, AFullThrottleIsNamedCountedAndTimed) {
  Policy policy = Policy::stateless_server();
  policy.throttle_messages = 1;
  Pair pair(osd({policy}));
  send_range(pair.dialled, 0, 2, 10, kFast);
  await([&] { return pair.accepted->stats().counters.type_throttle_stalls == 1; });
  EXPECT_EQ(pair.accepted->stats().waiting_for, "throttle_messages");
  std::this_thread::sleep_for(20ms);
  pair.server.receive_range(0, 2, 10);
  const ConnectionStats stats = pair.accepted->stats();
  EXPECT_EQ(stats.waiting_for, "");
  EXPECT_GE(at_least(stats.latencies.receive, 20ms), 1U);
  EXPECT_EQ(stats.counters.dispatch_throttle_stalls + stats.counters.send_stalls, 0U);
}

TEST(Stats, APeerThatDoesNotReadStallsTheSenderUntilItDoes) {
  Pair pair;
  slow_down(pair.server, 0ms);
  EXPECT_FALSE(pair.dialled->stats().send_stalled);
  pair.accepted->pause_delivery();
  flood(pair.dialled);
  await([&] {
    const ConnectionStats stats = pair.dialled->stats();
    return stats.send_stalled && stats.counters.send_stalls > 0;
  });
  EXPECT_GT(pair.dialled->stats().send_queue_bytes, kMegabyte);
  EXPECT_EQ(pair.accepted->stats().waiting_for, "paused");
  if (stack_name() == "rdma") {
    EXPECT_GT(pair.client->stats().stack.pinned_bytes, 0U);
    EXPECT_EQ(pair.client->stats().stack.queue_pairs, 1U);
  }
  pair.accepted->resume_delivery();
  await([&] { return pair.dialled->stats().send_queue_bytes == 0; });
  await([&] { return !pair.dialled->stats().send_stalled; });
}

TEST(Stats, ALosslessSendIsTimedUntilItsAcknowledgement) {
  Pair pair = lossless_pair();
  pair.client.cable().stall(Cable::Sockets::all);
  send_range(pair.dialled, 0, 1, 100);
  pair.server.receive();
  std::this_thread::sleep_for(20ms);
  EXPECT_EQ(pair.dialled->stats().latencies.send.count(), 0U);
  EXPECT_GE(pair.dialled->stats().send_queue_bytes, 100U);
  EXPECT_FALSE(pair.dialled->stats().send_stalled);
  pair.client.cable().stall(Cable::Sockets::none);
  await([&] { return pair.dialled->stats().send_queue_bytes == 0; });
  await([&] { return at_least(pair.dialled->stats().latencies.send, 20ms) == 1; });
}

TEST(Stats, AConnectionKeepsItsIdAndItsFiguresThroughAReconnect) {
  Pair pair = lossless_pair();
  pair.client.round_trip(pair.dialled);
  const uint64_t id = pair.accepted->stats().id;
  pair.client.cable().cut();
  await([&] { return pair.accepted->stats().counters.reconnects == 1; });
  pair.client.round_trip(pair.dialled);
  EXPECT_EQ(pair.accepted->stats().id, id);
  EXPECT_EQ(pair.accepted->stats().counters.messages_received, 2U);
}

}  // namespace
}  // namespace msgr::test
