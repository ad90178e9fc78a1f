#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "msg/async/rdma/memory/SendBuffers.h"
#include "test/msgr/rdma_pools/PoolRig.h"

namespace msgr::test {
namespace {

constexpr size_t kSlotBytes = 8_KiB;
constexpr size_t kFirstSlots = 16;

/// A pool that has its first chunk.
struct Pool : PoolRig {
  explicit Pool(size_t max_slots = 8192) {
    on_worker([&] {
      pool.emplace(memory, device, settings, max_slots);
      EXPECT_FALSE(pool->reserve(1));
    });
    standin::forget_slow_calls();
  }
  ~Pool() {
    on_worker([this] { pool.reset(); });
  }

  /// As far as they are there at once.
  void take(size_t count) {
    on_worker([&] {
      for (; count > 0 && pool->try_reserve(1); --count) {
        taken.push_back(pool->acquire());
      }
    });
  }
  void give_back_all() {
    on_worker([&] {
      for (rdma::Slot* slot : std::exchange(taken, {})) {
        pool->release(slot);
      }
    });
  }
  /// In steps that the headroom covers, with time for the device's thread in between.
  void ramp_to(size_t slots) {
    while (taken.size() < slots) {
      const size_t step = std::min<size_t>(taken.size() / 4 + 1, 32);
      const size_t goal = std::min(slots, taken.size() + step);
      take(goal - taken.size());
      ASSERT_EQ(taken.size(), goal) << "the pool was not ahead of need";
      settle();
    }
  }
  void trim() {
    on_worker([this] { pool->trim(); });
    settle();
  }
  size_t pinned_slots() const { return memory.pinned_bytes() / kSlotBytes; }

  std::optional<rdma::SlotPool> pool;
  std::vector<rdma::Slot*> taken;
};

TEST(SlotPool, GrowsGeometricallyAheadOfNeedAndShrinksAgainOffTheWorker) {
  Pool rig;
  rig.ramp_to(90);
  EXPECT_EQ(rig.pinned_slots(), 128);
  EXPECT_EQ(standin::slow_call_count("ibv_reg_mr"), 3);
  rig.ramp_to(4000);
  EXPECT_LE(rig.pinned_slots(), 4400);
  EXPECT_LE(standin::slow_call_count("ibv_reg_mr"), 42);  // Chunks of the first's size take 250.

  rig.give_back_all();
  rig.trim();
  rig.trim();
  EXPECT_EQ(rig.pinned_slots(), kFirstSlots);
  EXPECT_EQ(slow_calls_on_workers(), 0);
}

TEST(SlotPool, ALargeLoanTakesOneCommand) {
  Pool rig;
  rig.on_worker([&] { EXPECT_FALSE(rig.pool->try_reserve(512)); });
  rig.settle();
  rig.on_worker([&] { EXPECT_TRUE(rig.pool->try_reserve(512)); });
  EXPECT_EQ(standin::slow_call_count("ibv_reg_mr"), 1);
  EXPECT_EQ(slow_calls_on_workers(), 0);
}

TEST(SlotPool, ASteadyLoadMakesNoCommandAtAll) {
  for (const size_t slots : {8, 9, 21, 22, 100}) {
    Pool rig;
    rig.ramp_to(slots);
    standin::forget_slow_calls();
    for (int tick = 0; tick < 3; ++tick) {
      rig.give_back_all();
      rig.trim();
      rig.take(slots);
    }
    rig.settle();
    EXPECT_EQ(standin::slow_calls().size(), 0) << slots;
  }
}

TEST(SlotPool, ASenderWaitsInLineForAChunkWhileTheWorkerGoesOn) {
  struct Sender : rdma::SendBuffers::Requester {
    void on_slot(rdma::Slot* given) override { slot = given; }
    rdma::Slot* slot = nullptr;
  } sender;
  Pool rig;
  rdma::SendBuffers buffers(*rig.pool);
  standin::hold_calls("ibv_reg_mr");
  rig.take(100);
  EXPECT_EQ(rig.taken.size(), kFirstSlots);
  rig.on_worker([&] { EXPECT_EQ(buffers.take(sender), nullptr); });

  standin::release_calls();
  rig.settle();
  EXPECT_NE(sender.slot, nullptr);
}

TEST(SlotPool, AReservationTakesTheChunkThatIsOnItsWayAndKeepsToTheLimit) {
  Pool rig(24);
  rig.on_worker([&] {
    EXPECT_FALSE(rig.pool->try_reserve(24));
    EXPECT_FALSE(rig.pool->reserve(24));
    EXPECT_EQ(rig.pool->reserve(25).code(), Errc::over_limit);
  });
  rig.settle();
  EXPECT_EQ(standin::slow_call_count("ibv_reg_mr"), 1);
  EXPECT_EQ(rig.pinned_slots(), 24);
}

TEST(SlotPool, UsesTheLastOfTheLockedMemoryAndDoesNotKeepTrying) {
  Pool rig;
  standin::set_behaviour({.locked_memory_limit_bytes = 96 * kSlotBytes});
  rig.ramp_to(96);
  standin::forget_slow_calls();
  rig.take(1);
  rig.settle();
  EXPECT_EQ(rig.taken.size(), 96);
  EXPECT_EQ(standin::slow_calls().size(), 0);

  standin::set_behaviour({});
  rig.trim();
  rig.take(1);
  rig.settle();
  EXPECT_GT(rig.pinned_slots(), 96);
}

TEST(SlotPool, OnlyPoolsHaveRelaxedOrdering) {
  Pool rig;
  const Buffer block = rig.memory.allocate(1_MiB);
  const std::vector<standin::RegionInfo> regions = standin::regions();
  ASSERT_EQ(regions.size(), 2);
  EXPECT_NE(regions[0].access & IBV_ACCESS_RELAXED_ORDERING, 0);
  EXPECT_EQ(regions[1].access & IBV_ACCESS_RELAXED_ORDERING, 0);
}

/// Empty where the kernel lacks NUMA, or a container forbids the call.
std::optional<int> numa_policy_at(void* address) {
  int policy = 0;
  const unsigned long flags = address != nullptr ? MPOL_F_ADDR : 0;
  return syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, address, flags) == 0
             ? std::optional(policy)
             : std::nullopt;
}

TEST(SlotPool, PrefersTheNumaNodeOfTheDevice) {
  std::string folder = testing::TempDir() + "sysfs.XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  std::filesystem::create_directory(folder + "/device");
  standin::set_devices({{.sysfs_path = folder}});
  for (const int node : {-1, 0}) {
    std::ofstream(folder + "/device/numa_node") << node << '\n';
    const Pool rig;
    EXPECT_EQ(rig.device->numa_node(), node < 0 ? std::nullopt : std::optional(0U));
    if (numa_policy_at(nullptr) == MPOL_DEFAULT) {
      EXPECT_EQ(numa_policy_at(standin::regions().front().address),
                node < 0 ? MPOL_DEFAULT : MPOL_PREFERRED);
    }
  }
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace msgr::test
