#include <gtest/gtest.h>

#include <functional>
#include <future>

#include "msg/Messenger.h"
#include "msg/TypedMessage.h"
#include "msg/async/ThreadWorker.h"
#include "test/msgr/support/Environment.h"

namespace msgr::test {
namespace {

int twice(int number) { return 2 * number; }

TEST(Callback, IsEmptyExactlyIfWhatItIsMadeFromIs) {
  using Doubler = Callback<int(int)>;
  EXPECT_FALSE(Doubler(nullptr));
  EXPECT_FALSE(Doubler(static_cast<int (*)(int)>(nullptr)));
  EXPECT_FALSE(Doubler(static_cast<int (*)(int) noexcept>(nullptr)));
  EXPECT_FALSE(Doubler(std::function<int(int)>()));
  EXPECT_FALSE(Doubler(std::function<short(long)>()));
  EXPECT_FALSE(Doubler(Callback<short(long)>()));

  EXPECT_EQ(Doubler(twice)(2), 4);
  EXPECT_EQ(Doubler(std::function<int(int)>(twice))(2), 4);
  EXPECT_EQ(Doubler(Callback<int(short)>(twice))(2), 4);
  EXPECT_EQ(Doubler([](int number) { return twice(number); })(2), 4);
}

TEST(Callback, AnEmptyFunctionStandsForNoCallback) {
  const std::function<void()> none;
  const std::unique_ptr<Messenger> messenger = *Messenger::create();
  messenger->start().check();
  const ConnectionRef connection = messenger->loopback();
  MessagePtr message = make_message(1);
  message->data = Buffer::allocate(1).with_release(none);
  EXPECT_TRUE(
      connection->send_message(std::move(message), {.on_outcome = std::function<void(Outcome)>()}));
  EXPECT_TRUE(connection->post(none));
  EXPECT_TRUE(connection->post_after({}, none));
  connection->close_after_flush(std::function<void(const Error&)>());
  connection->mark_down(none);
  EXPECT_TRUE(eventually([&] { return connection->state() == ConnectionState::closed; }));
}

TEST(Callback, AWorkerPassesOverEmptyTasks) {
  std::unique_ptr<Timer> timer;
  std::unique_ptr<Deferred> deferred;
  const std::shared_ptr<ThreadWorker> worker = ThreadWorker::create();
  std::promise<void> done;
  const std::future<void> finished = done.get_future();
  worker->post({});
  worker->post([&] {
    (timer = worker->make_timer({}))->set(worker->now());
    (deferred = worker->make_deferred({}))->schedule();
    worker->post([&] {
      worker->post([&] {
        timer.reset();
        deferred.reset();
        done.set_value();
      });
    });
  });
  worker->start().check();
  EXPECT_EQ(finished.wait_for(kPatience), std::future_status::ready);
  worker->stop();
}

struct Nothing {
  static constexpr uint16_t kType = 0x100;
  void encode(Encoder& /*out*/) const {}
  void decode(Decoder& /*in*/) {}
};

TEST(Callback, AnEmptyHandlerLeavesItsTypeToTheNextDispatcher) {
  TypedDispatcher dispatcher;
  dispatcher.on<Nothing>(std::function<void(Nothing, MessagePtr)>());
  MessagePtr message = make_message(Nothing());
  EXPECT_FALSE(dispatcher.ms_dispatch(message));
}

TEST(WorkerPoolOptions, ANullWorkerOrStackIsRefused) {
  EXPECT_EQ(WorkerPool::create({.workers = {nullptr}}).error().code(), Errc::invalid_argument);
  EXPECT_EQ(WorkerPool::create({.stacks = {{"mine", StackFactory()}}}).error().code(),
            Errc::invalid_argument);

  const StackFactory makes_null = [](const StackContext&) {
    return std::shared_ptr<NetworkStack>();
  };
  const auto pool = *WorkerPool::create({.stacks = {{"mine", makes_null}}});
  EXPECT_EQ(
      Messenger::create({.config = test_config("ms_type=mine"), .workers = pool}).error().code(),
      Errc::invalid_argument);
}

}  // namespace
}  // namespace msgr::test
