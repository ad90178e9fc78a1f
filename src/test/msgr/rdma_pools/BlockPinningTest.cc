#include <algorithm>
#include <future>

#include "test/msgr/rdma_pools/PoolRig.h"

namespace msgr::test {
namespace {

/// As for a message that arrives.
Buffer receive_block(PoolRig& rig, size_t size) {
  Buffer block;
  rig.on_worker([&] {
    block = rig.memory.allocate(size);
    EXPECT_NE(rig.memory.pin_on_demand(rig.device, block), nullptr);
  });
  rig.settle();
  return block;
}

TEST(BlockPinning, TheApplicationsThreadPinsWhatItAllocates) {
  PoolRig rig;
  const Buffer small = rig.memory.allocate(4_KiB);
  const Buffer large = rig.memory.allocate(1_MiB);
  EXPECT_EQ(rig.memory.pinned_bytes(), 1_MiB);
  rig.on_worker([&] { EXPECT_NE(rig.memory.pin_on_demand(rig.device, large), nullptr); });
  EXPECT_EQ(slow_calls_on_workers(), 0);
}

TEST(BlockPinning, RisingDemandFindsBlocksPinnedAndIdleOnesAreUnpinnedOffTheWorker) {
  PoolRig rig;
  std::vector<Buffer> blocks;
  while (blocks.size() < 20) {
    blocks.push_back(receive_block(rig, 64_KiB));
  }
  // The first shows that this size is pinned at all, and the second that one is not enough.
  EXPECT_EQ(slow_calls_on_workers(), 2);
  EXPECT_LE(rig.memory.pinned_bytes(), 40 * 64_KiB);

  blocks.clear();
  for (int tick = 1; tick <= 3; ++tick) {
    rig.on_worker([&] { rig.memory.tick(TimePoint() + tick * rdma::kTickInterval); });
    rig.settle();
  }
  EXPECT_EQ(rig.memory.pinned_bytes(), 0);
  EXPECT_EQ(slow_calls_on_workers(), 2);
}

TEST(BlockPinning, BlocksThatNoDeviceHasNeededAreNotPinnedForAWorker) {
  PoolRig rig;
  std::vector<Buffer> blocks(8);
  rig.on_worker(
      [&] { std::ranges::generate(blocks, [&] { return rig.memory.allocate(64_KiB); }); });
  rig.settle();
  EXPECT_EQ(rig.memory.pinned_bytes(), 0);
}

TEST(BlockPinning, ACallerWithACapPinsNoMoreThanItTakes) {
  PoolRig rig;
  std::vector<Buffer> blocks(8);
  rig.on_worker([&] {
    for (Buffer& block : blocks) {
      block = rig.memory.allocate_without_stock(64_KiB);
      EXPECT_NE(rig.memory.pin_on_demand(rig.device, block), nullptr);
    }
  });
  rig.settle();
  EXPECT_EQ(rig.memory.pinned_bytes(), 8 * 64_KiB);
}

TEST(BlockPinning, GuessesLeaveMostOfTheLimitToRealNeed) {
  PoolRig rig("ms_async_rdma_bulk_bytes=1M");
  std::vector<Buffer> unused(32);
  std::ranges::generate(unused, [&] { return rig.memory.allocate(64_KiB); });
  EXPECT_EQ(rig.memory.pinned_bytes(), 256_KiB);
  receive_block(rig, 768_KiB);
}

TEST(BlockPinning, APinThatIsUnderWayIsSharedAndNotRefused) {
  PoolRig rig;
  Buffer block;
  rig.on_worker([&] { block = rig.memory.allocate(1_MiB); });
  const auto pin = [&] { return rig.memory.pin_on_demand(rig.device, block); };
  standin::hold_calls("ibv_reg_mr");
  std::future<ibv_mr*> first = std::async(std::launch::async, pin);
  EXPECT_TRUE(eventually([] { return standin::held_calls() == 1; }));
  std::future<ibv_mr*> second = std::async(std::launch::async, pin);
  second.wait_for(std::chrono::milliseconds(20));  // Too short a wait only weakens the test.
  standin::release_calls();

  ibv_mr* region = first.get();
  EXPECT_NE(region, nullptr);
  EXPECT_EQ(second.get(), region);
  EXPECT_EQ(standin::slow_call_count("ibv_reg_mr"), 1);
}

}  // namespace
}  // namespace msgr::test
