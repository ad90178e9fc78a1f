// What the queues count against what the process holds, during a burst and after it.

#include <malloc.h>

#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/tools/Process.h"

namespace msgr::test {
namespace {

constexpr size_t kQueueBytes = 64 * kMegabyte;

size_t resident_bytes() {
  const std::string status = read_file("/proc/self/status");
  return kKilobyte * std::stoul(status.substr(status.find("RssAnon:") + sizeof "RssAnon:"));
}

class Burst : public testing::Test {
 protected:
  /// Call it last before the burst.
  void note_resident_bytes() {
    malloc_trim(0);
    before_ = resident_bytes();
  }

  void expect_held(size_t counted) const {
    const size_t grown = resident_bytes() - before_;
    std::printf("counted %zu MiB, resident %zu MiB\n", counted / kMegabyte, grown / kMegabyte);
    EXPECT_LT(grown, counted * 11 / 10);
    EXPECT_GT(grown, counted * 3 / 4);
  }

  void expect_given_back() const {
    const auto began = std::chrono::steady_clock::now();
    EXPECT_TRUE(eventually([&] { return resident_bytes() < before_ + kQueueBytes / 8; },
                           std::chrono::seconds(15)))
        << (resident_bytes() - before_) / kMegabyte << " MiB are still held";
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
    std::printf("waited %.1f s\n", taken.count());
  }

  /// Fills the queue for a peer that is away, and then gives the peer up.
  void fill_and_drop(const std::function<Buffer(Node&)>& make_data) {
    Node client({Policy::lossless_client(), "ms_send_queue_bytes=64M"});
    const ConnectionRef away = client->connect_to(EntityType::osd, unused_address());
    note_resident_bytes();
    for (bool accepted = true; accepted && resident_bytes() < before_ + 4 * kQueueBytes;) {
      for (int i = 0; i < 32 && accepted; ++i) {
        MessagePtr message = make_message(kQueued);
        message->data = make_data(client);
        accepted = static_cast<bool>(away->send_message(std::move(message)));
      }
    }
    expect_held(away->stats().send_queue_bytes);
    // Something that stays, as in any daemon, so that the heap cannot simply shrink from its top.
    const Buffer survivor = Buffer::allocate(100'000);
    away->mark_down();
    expect_given_back();
  }

 private:
  size_t before_ = 0;
};

Buffer touched(Buffer buffer) {
  std::ranges::fill(buffer.bytes(), std::byte{1});
  return buffer;
}

TEST_F(Burst, OfTinyMessages) {
  fill_and_drop([](Node& /*client*/) { return Buffer::copy_of("8 bytes."); });
}

TEST_F(Burst, OfTinyBlocks) {
  fill_and_drop([](Node& client) { return touched(client->allocate(64)); });
}

TEST_F(Burst, OfSlicesThatEachKeepABlock) {
  fill_and_drop([](Node& client) { return touched(client->allocate(32 * kKilobyte)).slice(0, 8); });
}

TEST_F(Burst, ThatWaitsForDispatch) {
  Pair pair(osd({Policy::stateless_server(), "ms_dispatch_throttle_bytes=64M"}),
            {.options = "ms_send_queue_bytes=1M"});
  pair.server.set_hooks({.message = [](MessagePtr& message) { message.reset(); }});
  const Gate gate;
  pair.server.block_dispatch(gate);
  note_resident_bytes();
  const Buffer data = Buffer::copy_of("8 bytes.");
  await([&] {
    for (int i = 0; i < 2000; ++i) {
      MessagePtr message = make_message(kQueued);
      message->data = data;
      std::ignore = pair.dialled->send_message(std::move(message));
    }
    return pair.server.counters().dispatch_throttle_stalls > 0;
  });
  expect_held(pair.server->stats().dispatch_queue_bytes);
  pair.dialled->mark_down();
  pair.accepted->mark_down();
  gate.open();
  expect_given_back();
}

}  // namespace
}  // namespace msgr::test
