// Memory windows are reused, and no worker waits for the device to allocate or free one.

#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <thread>

#include "msg/async/rdma/device/Device.h"
#include "msg/async/rdma/memory/KeyHistory.h"
#include "msg/async/rdma/memory/WindowPool.h"
#include "test/msgr/rdma/Rig.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using rdma::KeyHistory;
using rdma::WindowPool;

/// The far end exposes `memory`. Slow commands are counted from the end of set-up.
struct Exposer : Peers {
  Exposer() { standin::forget_slow_calls(); }
  Exposer(const Exposer&) = delete;
  Exposer& operator=(const Exposer&) = delete;
  ~Exposer() {
    standin::release_calls();
    standin::set_behaviour({});
  }

  Buffer pinned_pattern() const {
    Buffer bytes = stack_pattern(server, 4_KiB, 1);
    server.stack().pin(bytes).check();
    return bytes;
  }
  RemoteToken token() const { return *result_of(expose(far, memory, Access::read_write)); }
  uint64_t slow_calls_on_worker() const {
    std::thread::id worker;
    run_on(far.worker(), [&] { worker = std::this_thread::get_id(); });
    uint64_t count = 0;
    for (const standin::SlowCalls& calls : standin::slow_calls()) {
      count += calls.thread == worker ? calls.count : 0;
    }
    return count;
  }

  const Buffer memory = pinned_pattern();
};

void pose_as_soft_roce() {
  standin::DeviceSpec device;
  device.vendor_id = rdma::Device::kSoftRoceVendor;
  standin::set_devices({device});
}

bool await_held_call() {
  return eventually([] { return standin::held_calls() == 1; });
}

template <typename Value>
bool is_pending(const std::future<Value>& future) {
  return future.wait_for(Duration()) == std::future_status::timeout;
}

TEST(WindowReuse, SteadyExposingMakesNoSlowCallOnTheWorkerAndFewElsewhere) {
  constexpr size_t kRounds = 100;
  const Exposer peers;
  for (size_t round = 0; round < kRounds; ++round) {
    const RemoteToken token = peers.token();
    // As a key would be, so that the send queue is not known to be empty.
    ASSERT_TRUE(transfer(peers.far, peers.near, pattern(16, round)));
    ASSERT_EQ(code_of(revoke(peers.far, token)), Errc::ok);
    ASSERT_EQ(standin::counters().bound_windows, 0);
  }
  EXPECT_EQ(peers.slow_calls_on_worker(), 0);
  EXPECT_LT(standin::slow_call_count("ibv_dealloc_mw"), kRounds / 2);
}

TEST(WindowReuse, MessagesPassWhileAnExposureWaitsForItsWindow) {
  const Exposer peers;
  standin::hold_calls("ibv_alloc_mw");
  auto exposed = expose(peers.far, peers.memory, Access::read);
  ASSERT_TRUE(await_held_call());
  EXPECT_TRUE(transfer(peers.far, peers.near, pattern(16, 1)));
  EXPECT_TRUE(is_pending(exposed));
  standin::release_calls();
  EXPECT_TRUE(result_of(std::move(exposed)));
}

TEST(WindowReuse, AnExposureThatWaitsForAWindowEndsWithItsSocket) {
  const Exposer peers;
  standin::hold_calls("ibv_alloc_mw");
  auto exposed = expose(peers.far, peers.memory, Access::read);
  ASSERT_TRUE(await_held_call());
  peers.far.destroy();
  EXPECT_EQ(result_of(std::move(exposed)).error().code(), Errc::closed);
  standin::release_calls();
  EXPECT_TRUE(eventually([] {
    return standin::slow_call_count("ibv_dealloc_mw") == WindowPool::kReserve &&
           standin::counters().live.windows == 0;
  }));
}

TEST(WindowReuse, WithNoWindowToBeHadExposingFailsAndTheSocketGoesOn) {
  const Exposer peers;
  standin::fail_call({.verb = "ibv_alloc_mw", .times = 1000});
  EXPECT_EQ(result_of(expose(peers.far, peers.memory, Access::read)).error().code(),
            Errc::no_resources);
  EXPECT_TRUE(transfer(peers.far, peers.near, pattern(16, 1)));
}

TEST(WindowReuse, ThePoolIsBoundedAndShrinksToItsReserve) {
  const Exposer peers;
  const std::shared_ptr<rdma::Device> device = [] {
    ibv_device** list = ibv_get_device_list(nullptr);
    auto opened = rdma::Device::open(list[0]);
    ibv_free_device_list(list);
    return *opened;
  }();
  const auto settles_at = [](size_t windows) {
    return eventually(
        [&] { return standin::counters().live.windows == static_cast<int64_t>(windows); });
  };
  WindowPool pool(*device, peers.far.worker());
  for (size_t count = 0; count < 2 * WindowPool::kMaxIdle; ++count) {
    pool.give_back(rdma::Owned<ibv_mw>(ibv_alloc_mw(device->domain(), IBV_MW_TYPE_2)));
  }
  pool.trim();
  EXPECT_TRUE(settles_at(WindowPool::kMaxIdle));
  pool.trim();
  EXPECT_TRUE(settles_at(WindowPool::kReserve));
  pool.clear();
  EXPECT_TRUE(settles_at(0));
}

TEST(StuckRevoking, TheWindowIsFreedInTheBackgroundAndTheSocketGoesOn) {
  const Exposer peers;
  const RemoteToken token = peers.token();
  standin::set_behaviour({.hold_delivery = true});
  standin::hold_calls("ibv_dealloc_mw");
  peers.far.send(pattern(16, 1));
  ASSERT_TRUE(eventually([&] { return peers.far.taken_bytes() == 16; }));
  auto first = revoke(peers.far, token);
  auto second = revoke(peers.far, token);
  ASSERT_TRUE(await_held_call());
  EXPECT_EQ(peers.slow_calls_on_worker(), 0);
  EXPECT_TRUE(is_pending(first) && is_pending(second));
  standin::release_calls();
  EXPECT_EQ(code_of(std::move(first)), Errc::ok);
  EXPECT_EQ(code_of(std::move(second)), Errc::ok);
  EXPECT_EQ(standin::counters().bound_windows, 0);

  standin::set_behaviour({});
  EXPECT_TRUE(peers.near.await_received(16));
  EXPECT_EQ(code_of(put(peers.near, peers.token(), 0, pattern(16, 2))), Errc::ok);
}

TEST(StuckRevoking, ClosingFreesAWindowThatTheDevicesThreadHasNotComeTo) {
  const Exposer peers;
  const RemoteToken token = peers.token();
  // Taking windows starts a refill, in which the device's thread then sticks.
  standin::hold_calls("ibv_alloc_mw");
  for (size_t count = 0; count < 4 * WindowPool::kReserve; ++count) {
    expose(peers.far, peers.memory, Access::read);
  }
  ASSERT_TRUE(await_held_call());
  standin::set_behaviour({.hold_delivery = true});
  peers.far.send(pattern(16, 1));
  ASSERT_TRUE(eventually([&] { return peers.far.taken_bytes() == 16; }));
  auto revoked = revoke(peers.far, token);
  let_time_pass(peers.far.worker(), std::chrono::milliseconds(10));
  EXPECT_TRUE(is_pending(revoked));
  peers.far.close();
  EXPECT_EQ(code_of(std::move(revoked)), Errc::ok);
  EXPECT_EQ(standin::counters().bound_windows, 0);
  EXPECT_EQ(peers.server.stack().stats().quarantined_bytes, 0);
}

TEST(OnSoftRoce, RevokingCompletesOnlyOnceTheExposuresOwnRegionIsGone) {
  pose_as_soft_roce();
  const Exposer peers;
  const Buffer range = peers.memory.slice(100, 200);
  const auto has_region = [&] {
    return std::ranges::any_of(standin::regions(), [&](const standin::RegionInfo& region) {
      return region.address == range.data() && region.bytes == range.size();
    });
  };
  const RemoteToken token = *result_of(expose(peers.far, range, Access::write));
  EXPECT_TRUE(has_region());
  standin::hold_calls("ibv_dereg_mr");
  auto revoked = revoke(peers.far, token);
  ASSERT_TRUE(await_held_call());
  EXPECT_EQ(peers.slow_calls_on_worker(), 0);
  EXPECT_TRUE(is_pending(revoked));
  standin::release_calls();
  EXPECT_EQ(code_of(std::move(revoked)), Errc::ok);
  EXPECT_FALSE(has_region());
}

TEST(OnSoftRoce, IfItsRegionIsRefusedExposingFailsAndTheSocketGoesOn) {
  pose_as_soft_roce();
  const Exposer peers;
  standin::fail_call({.verb = "ibv_reg_mr", .times = 1000});
  EXPECT_EQ(result_of(expose(peers.far, peers.memory, Access::read)).error().code(),
            Errc::no_resources);
  standin::fail_call({.times = 0});
  EXPECT_EQ(code_of(put(peers.near, peers.token(), 0, pattern(16, 2))), Errc::ok);
}

TEST(RevokedKeys, AreCountedFromTheirRevocationHoweverLongTheyWereExposed) {
  KeyHistory keys;
  const auto expose_elsewhere = [&](size_t count) {
    for (size_t done = 0; done < count; ++done) {
      keys.next_key(0x200);
    }
  };
  const uint32_t key = *keys.next_key(0x100);
  expose_elsewhere(2 * KeyHistory::kKeys);
  keys.on_revoked(key);
  expose_elsewhere(KeyHistory::kKeys - 1);
  EXPECT_NE(keys.next_key(0x100), key);
  EXPECT_EQ(keys.next_key(0x100), key);
}

TEST(RevokedKeys, NeverFitAnOffer) {
  KeyHistory keys;
  std::set<uint32_t> revoked;
  while (const std::optional<uint32_t> key = keys.next_key(0x1ff)) {
    ASSERT_TRUE(revoked.insert(*key).second);
    keys.on_revoked(*key);
  }
  EXPECT_EQ(revoked.size(), KeyHistory::kTags);
  for (uint32_t current = 0x100; current < 0x200; ++current) {
    const uint32_t key = KeyHistory::next_offer_key(current);
    EXPECT_TRUE(key != current && key >> 8U == 1 && !revoked.contains(key)) << current;
  }
}

}  // namespace
}  // namespace msgr::test
