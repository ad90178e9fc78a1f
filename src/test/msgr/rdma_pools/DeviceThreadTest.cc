#include <sys/wait.h>
#include <unistd.h>

#include <future>

#include "msg/async/rdma/device/SlowCommands.h"
#include "test/msgr/rdma_pools/PoolRig.h"

namespace msgr::test {
namespace {

TEST(DeviceThread, RunsEveryTaskInOrderBeforeItIsDestroyed) {
  std::vector<int> order;
  {
    rdma::DeviceThread thread;
    for (int number = 0; number < 3; ++number) {
      thread.post([&order, number, caller = std::this_thread::get_id()] {
        EXPECT_NE(std::this_thread::get_id(), caller);
        order.push_back(number);
      });
    }
  }
  EXPECT_EQ(order, (std::vector{0, 1, 2}));
}

TEST(DeviceThread, MayBeDestroyedByItsOwnTask) {
  auto thread = std::make_unique<rdma::DeviceThread>();
  std::promise<void> posted;
  const auto done = std::make_shared<std::atomic<bool>>(false);
  thread->post([&thread, done, go = posted.get_future()] {
    go.wait();
    thread.reset();
    *done = true;
  });
  posted.set_value();
  EXPECT_TRUE(eventually([&] { return done->load(); }));
}

TEST(DeviceThread, AForkedChildNeitherRunsTasksNorWaitsForTheThread) {
  auto thread = std::make_unique<rdma::DeviceThread>();
  std::promise<void> started;
  std::promise<void> forked;
  thread->post([&started, go = forked.get_future()] {
    started.set_value();
    go.wait();
  });
  started.get_future().wait();
  const pid_t child = fork();
  if (child == 0) {
    thread->post([] { _exit(1); });
    thread.reset();
    _exit(0);
  }
  forked.set_value();
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  thread.reset();
}

TEST(SlowCommands, AResultThatItsOwnerNeverTookIsDestroyedOffTheWorker) {
  PoolRig rig;
  const auto allocate = [&] {
    return rdma::Owned<ibv_mw>(ibv_alloc_mw(rig.device->domain(), IBV_MW_TYPE_2));
  };
  rig.on_worker([&] {
    rdma::SlowCommands commands(*rig.device, *rig.worker);
    commands.run(allocate, [](rdma::Owned<ibv_mw> /*window*/) { ADD_FAILURE(); });
    EXPECT_TRUE(eventually([&] { return !rig.device->has_background_work(); }));
    EXPECT_EQ(standin::counters().live.windows, 1);
  });
  rig.settle();
  EXPECT_EQ(standin::counters().live.windows, 0);
  EXPECT_EQ(slow_calls_on_workers(), 0);
}

TEST(WindowProbe, BelievesAnAllocationAndNotTheFlags) {
  for (const auto& [card, has_windows] :
       {std::pair{"mlx5", true}, {"mlx4", true}, {"irdma_roce", true}, {"bnxt_re", false}}) {
    standin::set_devices({standin::card_profile(card)});
    EXPECT_EQ(PoolRig().device->has_windows(), has_windows) << card;
  }
}

}  // namespace
}  // namespace msgr::test
