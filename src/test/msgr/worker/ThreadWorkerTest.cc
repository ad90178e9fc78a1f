// What ThreadWorker adds to a Worker.

#include <sched.h>

#include <array>
#include <csignal>

#include "test/msgr/stack/contract/Host.h"

namespace msgr::test {
namespace {

TEST(WorkerThread, HasItsNameAndCoreAndBlocksSignals) {
  const auto core = static_cast<unsigned>(sched_getcpu());
  const auto worker = ThreadWorker::create({.name = "a-name-that-is-too-long", .core = core});
  ASSERT_EQ(worker->start().message(), "");
  run_on(*worker, [&] {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    EXPECT_STREQ(name.data(), "a-name-that-is-");
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    EXPECT_TRUE(CPU_COUNT(&cores) == 1 && CPU_ISSET(core, &cores));
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    EXPECT_TRUE(sigismember(&blocked, SIGTERM) && sigismember(&blocked, SIGPIPE));
    EXPECT_FALSE(sigismember(&blocked, SIGSEGV));
  });
  sigset_t ours;
  pthread_sigmask(SIG_BLOCK, nullptr, &ours);
  EXPECT_FALSE(sigismember(&ours, SIGTERM));
}

TEST(WorkerThread, ACoreThatDoesNotExistIsAnError) {
  const Error error = ThreadWorker::create({.core = 100000})->start();
  EXPECT_EQ(error.code(), Errc::invalid_argument);
  EXPECT_NE(error.message().find("ms_async_affinity_cores"), std::string::npos);
}

TEST(WorkerThread, ALackOfDescriptorsIsAnErrorAndStartMayBeTriedAgain) {
  const auto worker = ThreadWorker::create();
  bool ran = false;
  worker->post([&] { ran = true; });
  {
    const DescriptorFamine famine;
    const Error error = worker->start();
    EXPECT_EQ(error.code(), Errc::no_resources);
    EXPECT_NE(error.message().find("ulimit -n"), std::string::npos);
  }
  EXPECT_FALSE(ran);
  ASSERT_EQ(worker->start().message(), "");
  worker->stop();
  EXPECT_TRUE(ran);
}

TEST(WorkerThread, StartsOnceAndDropsTasksOnceStopped) {
  for (const bool started : {true, false}) {
    const auto worker = ThreadWorker::create();
    if (started) {
      ASSERT_EQ(worker->start().message(), "");
      EXPECT_EQ(worker->start().code(), Errc::wrong_state);
    }
    worker->stop();
    worker->stop();
    EXPECT_EQ(worker->start().code(), Errc::wrong_state);
    const auto owned = std::make_shared<int>();
    worker->post([owned] { ADD_FAILURE() << "ran after stop()"; });
    EXPECT_EQ(owned.use_count(), 1);
  }
}

TEST(WorkerThread, WorkersDrawDifferentRandomNumbers) {
  EXPECT_NE(ThreadWorker::create()->random(), ThreadWorker::create()->random());
}

}  // namespace
}  // namespace msgr::test
