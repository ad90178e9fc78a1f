// A Worker need not be one thread, but the kernel finishes an operation on the thread that gave it.

#include <thread>

#include "msg/async/loop/Reactor.h"
#include "msg/async/loop/Scheduler.h"
#include "test/msgr/uring/UringRig.h"

namespace msgr::test {
namespace {

/// Runs each loop turn on a thread of its own, which then ends.
class HoppingWorker final : public Worker {
 public:
  ~HoppingWorker() override {
    post([this] { stopping_ = true; });
    driver_.join();
  }

  void post(Task task) override {
    const std::lock_guard lock(mutex_);
    posted_.push_back(std::move(task));
    reactor_->wake();
  }
  bool is_current() const override { return in_turn_; }
  TimePoint now() const override { return std::chrono::steady_clock::now(); }
  std::chrono::system_clock::time_point wall_clock() const override { return {}; }
  uint64_t random() override { return 0; }
  std::unique_ptr<Timer> make_timer(Task task) override {
    return scheduler_.make_timer(std::move(task));
  }
  std::unique_ptr<Deferred> make_deferred(Task task) override {
    return scheduler_.make_deferred(std::move(task));
  }
  Result<std::unique_ptr<Watch>> watch(int descriptor, Task on_readable,
                                       Task on_writable) override {
    return reactor_->watch(descriptor, std::move(on_readable), std::move(on_writable));
  }
  std::unique_ptr<PollHook> add_poller(Poller& poller) override {
    return scheduler_.add_poller(poller);
  }

 private:
  std::vector<Task> take_posted() {
    const std::lock_guard lock(mutex_);
    return std::exchange(posted_, {});
  }

  void turn() {
    in_turn_ = true;
    if (busy_ || !scheduler_.prepare_to_sleep()) {
      reactor_->check();
    } else {
      reactor_->sleep_until(scheduler_.next_due());
    }
    scheduler_.begin_turn(now());
    for (const Task& task : take_posted()) {
      task();
    }
    reactor_->run_ready();
    busy_ = scheduler_.run_pollers();
    scheduler_.run_timers();
    scheduler_.run_deferred();
  }

  static inline thread_local bool in_turn_ = false;
  const std::shared_ptr<Reactor> reactor_ = *Reactor::create();
  Scheduler scheduler_;
  bool busy_ = false;
  bool stopping_ = false;
  std::mutex mutex_;
  std::vector<Task> posted_;
  std::thread driver_{[this] {
    while (!stopping_) {
      std::thread([this] { turn(); }).join();
    }
  }};
};

struct Acceptor final : AcceptEvents {
  explicit Acceptor(Worker& only) : worker(only) {}
  Worker& choose_worker() override { return worker; }
  void on_accepted(Worker& /*worker*/, std::unique_ptr<ConnectedSocket> socket) override {
    probe.emplace(worker, std::move(socket)).start();
    has_one = true;
  }

  Worker& worker;
  std::optional<Probe> probe;
  std::atomic<bool> has_one = false;
};

TEST(UringThreads, OperationsOutliveTheThreadThatSubmittedThem) {
  const auto worker = std::make_shared<HoppingWorker>();
  const std::shared_ptr<NetworkStack> stack =
      *make_tuned_uring_stack({.config = test_config(), .workers = {worker}}, kBatching);
  std::unique_ptr<ServerSocket> listener = *stack->listen(test_ip());
  const auto acceptor = std::make_shared<Acceptor>(*worker);
  run_on(*worker, [&] { listener->start(*worker, acceptor); });
  let_time_pass(*worker, std::chrono::milliseconds(1));

  Host client(posix_host());
  Probe& dialled = client.dial(listener->address());
  ASSERT_TRUE(eventually([&] { return acceptor->has_one.load(); }));
  Probe& accepted = *acceptor->probe;
  for (const size_t size : {100, 100, 100, 100, 100, 300'000, 100}) {
    EXPECT_TRUE(transfer(dialled, accepted, pattern(size, 1)));
    EXPECT_TRUE(transfer(accepted, dialled, pattern(size, 2)));
  }
  EXPECT_GT(uring_metric(*stack, "multishot_bytes"), 0U);

  std::atomic<bool> drained = false;
  run_on(*worker, [&] {
    accepted.destroy();
    listener.reset();
    stack->drain(*worker, [&] { drained = true; });
  });
  EXPECT_TRUE(eventually([&] { return drained.load(); }));
}

}  // namespace
}  // namespace msgr::test
