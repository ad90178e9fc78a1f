// Servers with less memory than their peers ask for.

#include <malloc.h>

#include "msg/async/memory/BlockCache.h"
#include "msg/os/MemoryLimit.h"
#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/tools/Command.h"
#include "tools/common/Requests.h"

namespace msgr::test {
namespace {

TEST(QueuedHandler, ThatRunsOutOfMemoryCostsOnlyItsConnection) {
  Pair pair;
  pair.server.set_hooks({.message = [](MessagePtr& message) {
    if (message->tid == 13) {
      throw std::bad_alloc();
    }
  }});
  send(pair.dialled, numbered(13));
  pair.client.await(Event::reset);
  EXPECT_EQ(pair.server.await(Event::reset).reason.code(), Errc::no_resources);
  await([&] { return pair.server.logged("out of memory"); });
  pair.client.round_trip(pair.client.connect_to(pair.server));
}

/// Fills the limit, and frees all but one piece in each MiB.
void scatter_free_memory(rlim_t limit_bytes) {
  constexpr size_t kPieceBytes = 64 << 10;
  std::vector<void*> pieces;
  pieces.reserve(limit_bytes / kPieceBytes);
  const rlimit limit{limit_bytes, limit_bytes};
  ASSERT_EQ(setrlimit(RLIMIT_DATA, &limit), 0);
  while (void* piece = std::malloc(kPieceBytes)) {
    pieces.push_back(piece);
  }
  for (size_t i = 1; i < pieces.size(); ++i) {
    if (i % 16 != 0) {
      std::free(pieces[pieces.size() - 1 - i]);
    }
  }
}

TEST(Margin, MayBeScatteredOverTheHeap) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto probe = [] {
    scatter_free_memory(64 << 20);
    std::fprintf(stderr, "small %d, large %d", leaves_margin(512 << 10, 4 << 20),
                 leaves_margin(512 << 10, 32 << 20));
    _exit(0);
  };
  EXPECT_EXIT(probe(), testing::ExitedWithCode(0), "small 1, large 0");
}

TEST(FreedBlocks, LeaveTheHeapInFewPieces) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto probe = [] {
    const auto cache = std::make_shared<BlockCache>();
    std::vector<Buffer> blocks(400);
    const size_t before = mallinfo2().ordblks;
    std::ranges::generate(blocks, [&] { return cache->allocate(100'000); });
    blocks.clear();
    cache->clear();
    const size_t after = mallinfo2().ordblks;
    std::fprintf(stderr, "%zu free pieces, and %zu before", after, before);
    _exit(after <= before + 20 ? 0 : 1);
  };
  EXPECT_EXIT(probe(), testing::ExitedWithCode(0), "");
}

/// Its parameter is what `ulimit` is given.
class Shortage : public testing::TestWithParam<std::string> {
 protected:
  Shortage()
      : server_(Words{"/bin/sh", "-c", "ulimit " + GetParam() + " && exec \"$@\"", "sh"} +
                command("serve", {"--queued", "--bind", test_ip().to_string()})),
        address_(server_.await_line("listening on ")) {}

  Finished bench(const std::string& size, const std::string& depth, const std::string& count,
                 const std::string& connections) {
    return run(client_command("bench", address_,
                              {"--verify", "--size", size, "--depth", depth, "--count", count,
                               "--connections", connections, "--timeout", "5"}));
  }

  /// Asks for echoes and reads none, so the server is sure to run out.
  void exhaust(size_t size) {
    Node client({.options = "ms_send_queue_bytes=4M"});
    const ConnectionRef connection = client->connect_to(EntityType::osd, *Address::parse(address_));
    connection->pause_delivery();
    const Buffer data = pattern(size, 0);
    uint64_t sent = 0;
    int standstills = 0;
    await([&] {
      // If the server's close is an orderly one, we learn of it only by reading up to it.
      const uint64_t sent_before = std::exchange(sent, connection->stats().counters.messages_sent);
      standstills = sent == sent_before ? standstills + 1 : 0;
      standstills < 100 ? connection->pause_delivery() : connection->resume_delivery();
      for (int i = 0; i < 2000; ++i) {
        MessagePtr message = make_message(tool::kEchoType);
        message->data = data;
        std::ignore = connection->send_message(std::move(message));
      }
      return connection->state() == ConnectionState::closed || !server_.running();
    });
    // It may close the socket before it logs why.
    await([&] { return server_.err().find("out of memory") != std::string::npos; });
  }

  /// Three connections reach all three workers.
  void expect_recovery() {
    const bool roomier = GetParam().starts_with("-d");
    for (const char* size : {"64", "4K", roomier ? "2M" : "256K"}) {
      Finished last;
      ASSERT_TRUE(eventually(
          [&] { return !server_.running() || (last = bench(size, "2", "12", "3")).status == 0; },
          std::chrono::seconds(15)))
          << last;
      ASSERT_TRUE(server_.running()) << server_.wait();
    }
  }

  Process server_;
  std::string address_;
};

TEST_P(Shortage, TheServerOutlastsABurstOfBench) {
  bench("3000", "10000", "30000", "3");
  ASSERT_NO_FATAL_FAILURE(expect_recovery());
  bench("1M", "100", "400", "4");
  expect_recovery();
}

TEST_P(Shortage, WhatOneConnectionTookServesEveryWorkerAfterwards) {
  for (const size_t size : {3000, 100, 4096, 100'000}) {
    SCOPED_TRACE(size);
    exhaust(size);
    ASSERT_NO_FATAL_FAILURE(expect_recovery());
  }
}

INSTANTIATE_TEST_SUITE_P(Ulimit, Shortage, testing::Values("-v 60000", "-d 80000"),
                         [](const auto& limit) { return limit.param.substr(1, 1); });

}  // namespace
}  // namespace msgr::test
