// Messengers on the application's loop. The suites whose names begin with EachStack run on each.

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <future>

#include "msg/async/ThreadWorker.h"
#include "test/msgr/worker/ApplicationLoop.h"
#include "test/msgr/worker/LoopPeer.h"

namespace msgr::test {
namespace {

// Programs for 0.1 may pass this to std::thread or std::bind, which an overload would break.
static_assert(std::is_member_function_pointer_v<decltype(&Messenger::shutdown)>);

using Threads = std::set<std::thread::id>;

/// Those that the library starts all have its name in theirs; a sanitizer may have one too.
std::string threads_of_the_library() {
  std::string names;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::getline(std::ifstream(task.path() / "comm"), name);
    names += name.starts_with("msgr-") ? name + " " : "";
  }
  return names;
}

size_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

/// A server and a client on one loop, once they have exchanged a message.
class OnLoop : public testing::TestWithParam<LoopKind> {
 protected:
  void connect(bool single_thread) {
    loop = GetParam().make(single_thread);
    server.emplace(std::vector<std::shared_ptr<Worker>>{loop->worker}, kOptions);
    client.emplace(std::vector<std::shared_ptr<Worker>>{loop->worker}, kOptions);
    server->serve();
    connection = client->start_and_dial(*server);
    round_trip();
  }
  void round_trip(size_t bytes = 0) {
    const size_t before = client->echoes;
    loop->in_handler([&] { LoopPeer::ask_echo(connection, bytes); });
    loop->run_until([&] { return client->echoes > before; });
  }
  /// A stack that has not drained keeps its worker for good.
  void expect_nothing_left() {
    EXPECT_EQ(server->log() + client->log(), "");
    EXPECT_FALSE(loop->worker->in_use());
    connection.reset();
    EXPECT_EQ(loop->worker.use_count(), 1);
  }

  static constexpr std::string_view kOptions =
      "ms_async_rdma_receive_buffers=256 auth_supported=none";
  std::unique_ptr<ApplicationLoop> loop;
  std::optional<LoopPeer> server;
  std::optional<LoopPeer> client;
  ConnectionRef connection;
};

using EachStackOnLoop = OnLoop;
INSTANTIATE_TEST_SUITE_P(, OnLoop, testing::ValuesIn(loop_kinds()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, EachStackOnLoop, testing::ValuesIn(loop_kinds()),
                         testing::PrintToStringParamName());

TEST_P(EachStackOnLoop, MessagesFlowAndTheLoopEndsWithTheMessengers) {
  connect(true);
  EXPECT_EQ("async+" + connection->info().stack,
            stack_under_test() == "async+auto" ? "async+shm" : stack_under_test());
  for (const size_t bytes : {1, 70'000, 3'000'000, 1}) {
    round_trip(bytes);
  }
  EXPECT_EQ(server->threads(), Threads{std::this_thread::get_id()});

  (*client)->shutdown();
  loop->run_until([&] { return (*client)->stopped(); });
  EXPECT_TRUE(loop->worker->in_use());
  (*server)->shutdown();
  loop->run();
  EXPECT_TRUE((*server)->stopped());
  server->messenger.reset();
  client->messenger.reset();
  expect_nothing_left();
}

TEST_P(EachStackOnLoop, APeerOnOtherThreadsWakesTheLoop) {
  loop = GetParam().make(true);
  const LoopPeer sleeper({loop->worker}, kOptions);
  LoopPeer peer({}, std::string(kOptions) + " ms_async_op_threads=1");
  sleeper.serve();
  // With no wake-up, each round would take until the worker's next timer.
  constexpr size_t kRounds = 200;
  peer.on_message = [&](const ConnectionRef& from) {
    if (peer.echoes < kRounds) {
      LoopPeer::ask_echo(from);
    }
  };
  LoopPeer::ask_echo(peer.start_and_dial(sleeper));
  loop->run_until([&] { return sleeper.requests == kRounds; });
}

TEST_P(EachStackOnLoop, AMessengerMayBeDestroyedInAHandlerOrInItsCompletion) {
  connect(true);
  loop->in_handler([&] { client->messenger.reset(); });
  EXPECT_EQ(connection->state(), ConnectionState::closed);
  (*server)->shutdown_then([&] { server->messenger.reset(); });
  EXPECT_TRUE(server->messenger);
  loop->run();
  EXPECT_FALSE(server->messenger);
  expect_nothing_left();
}

TEST_P(OnLoop, ADrainEndsOnTheLoopOrInWait) {
  connect(true);
  loop->in_handler([&] { LoopPeer::ask_echo(connection); });
  (*server)->drain(kPatience, [&](const Error& error) {
    EXPECT_FALSE(error) << error.message();
    server->messenger.reset();
  });
  loop->run_until([&] { return !server->messenger; });
  EXPECT_EQ(client->echoes, 2U);
  (*client)->drain(kPatience);
  (*client)->wait();
  client->messenger.reset();
  expect_nothing_left();
}

TEST_P(OnLoop, ADaemonIsOneThreadWhoseHandlersAreOnTheWorker) {
  const size_t threads_before = thread_count();
  connect(true);
  loop->in_handler([&] {
    EXPECT_TRUE(loop->worker->is_current());
    LoopPeer::ask_echo(connection);
  });
  loop->run_until([&] { return client->echoes == 2; });
  EXPECT_LE(thread_count(), threads_before);
  EXPECT_EQ(threads_of_the_library(), "");
}

TEST_P(OnLoop, WorkThatAHandlerMakesWakesTheLoop) {
  loop = GetParam().make(true);
  const std::shared_ptr<void> in_use = loop->worker->keep_in_use();
  loop->step();
  // One step, since the worker's next timer would hide a lost wake-up.
  const auto runs_at_once = [&](const std::function<std::shared_ptr<void>(Task)>& make) {
    bool ran = false;
    std::shared_ptr<void> handle;
    loop->in_handler([&] { handle = make([&] { ran = true; }); });
    loop->step();
    return ran;
  };
  EXPECT_TRUE(runs_at_once([&](Task task) {
    std::shared_ptr<Deferred> deferred = loop->worker->make_deferred(std::move(task));
    deferred->schedule();
    return deferred;
  }));
  EXPECT_TRUE(runs_at_once([&](Task task) {
    std::shared_ptr<Timer> timer = loop->worker->make_timer(std::move(task));
    timer->set({});
    return timer;
  }));
}

TEST_P(OnLoop, ASecondThreadIsRefusedOnlyUnderSingleThread) {
  for (const bool single_thread : {true, false}) {
    loop = GetParam().make(single_thread);
    const std::shared_ptr<void> in_use = loop->worker->keep_in_use();
    loop->step();
    EXPECT_EQ(loop->worker->is_current(), single_thread);
    bool ran = false;
    loop->worker->post([&] { ran = true; });
    std::future<void> other = std::async([&] { loop->run_until([&] { return ran; }); });
    if (single_thread) {
      EXPECT_THROW(other.get(), std::logic_error);
      loop->run_until([&] { return ran; });
    } else {
      other.get();
    }
  }
}

TEST_P(OnLoop, AForkedChildThatDestroysTheMessengerLeavesTheParentsAlone) {
  connect(true);
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = connection->send_message(make_message(1)).error.code() == Errc::forked;
    client.reset();
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  ASSERT_EQ(status, 0);
  round_trip();
}

TEST_P(OnLoop, TheDestructorFinishesIfTheLoopNeverRan) {
  loop = GetParam().make(true);
  server.emplace(std::vector<std::shared_ptr<Worker>>{loop->worker});
  client.emplace(std::vector<std::shared_ptr<Worker>>{loop->worker});
  server->serve();
  std::optional<Outcome> outcome;
  std::ignore = client->start_and_dial(*server)->send_message(
      make_message(1), {.on_outcome = [&](Outcome known) { outcome = known; }});
  client->messenger.reset();
  EXPECT_EQ(outcome, Outcome::not_sent);
  server->messenger.reset();
  EXPECT_EQ(loop->worker.use_count(), 1);
}

TEST_P(OnLoop, TheDestructorAndWaitFinishOnceTheLoopsThreadHasEnded) {
  std::thread([&] { connect(true); }).join();
  client->messenger.reset();
  (*server)->shutdown();
  (*server)->wait();
  server->messenger.reset();
  expect_nothing_left();
}

TEST_P(OnLoop, AnotherThreadThatWaitsLeavesTheCallbacksToTheLoop) {
  connect(false);
  std::promise<void> shutting_down;
  std::thread::id last_callback;
  std::future<void> other = std::async([&] {
    (*server)->shutdown_then([&] { last_callback = std::this_thread::get_id(); });
    shutting_down.set_value();
    (*server)->wait();
  });
  shutting_down.get_future().get();
  EXPECT_EQ(other.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  loop->run_until([&] { return (*server)->stopped(); });
  other.get();
  EXPECT_EQ(last_callback, std::this_thread::get_id());
}

TEST_P(OnLoop, WaitThrowsWhereItWouldBlockTheLoopForGood) {
  connect(true);
  loop->in_handler([&] { EXPECT_THROW((*server)->wait(), std::logic_error); });
  server->on_message = [&](const ConnectionRef& /*from*/) {
    (*server)->shutdown();
    EXPECT_THROW((*server)->wait(), std::logic_error);
  };
  LoopPeer::ask_echo(connection);
  loop->run_until([&] { return (*server)->stopped(); });
}

TEST(ForeignLoop, OneThatDoesNotRunIsNamedInTheLog) {
  const auto worker = ThreadWorker::create();
  LoopPeer peer({worker});
  peer.on_log = [&](std::string_view /*line*/) { worker->start().check(); };
  peer.serve();
  peer.messenger.reset();
  EXPECT_NE(peer.log().find("the event loop of worker 0 has run nothing"), std::string::npos);
  worker->stop();
}

void destroy_in_a_callback(ApplicationLoop* loop) {
  LoopPeer peer(loop != nullptr ? std::vector<std::shared_ptr<Worker>>{loop->worker}
                                : std::vector<std::shared_ptr<Worker>>{});
  peer.on_log = [](std::string_view line) { std::cerr << line << '\n'; };
  peer.on_message = [&](const ConnectionRef& /*from*/) { peer.messenger.reset(); };
  peer->start().check();
  const ConnectionRef self = peer->loopback();
  LoopPeer::ask_echo(self);
  loop != nullptr ? loop->run() : std::this_thread::sleep_for(kPatience);
}

TEST(DestructorDeathTest, InACallbackItSaysWhatIsWrong) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(destroy_in_a_callback(nullptr), "destroyed in a callback");
  EXPECT_DEATH(destroy_in_a_callback(make_poll_loop(true).get()), "destroyed in a callback");
}

TEST(ShutdownCompletion, MayDestroyAMessengerThatHasThreads) {
  std::promise<void> destroyed;
  LoopPeer peer({});
  peer.serve();
  Messenger& messenger = *peer.messenger;
  messenger.shutdown_then([&] {
    EXPECT_TRUE(messenger.stopped());
    messenger.wait();
    peer.messenger.reset();
    destroyed.set_value();
  });
  destroyed.get_future().get();
  EXPECT_TRUE(eventually([] { return threads_of_the_library().empty(); }));
}

TEST(ShutdownCompletion, RunsBeforeWaitReturnsOrElseInTheCall) {
  const LoopPeer peer({});
  peer.serve();
  bool finished = false;
  peer->shutdown_then([&, caller = std::this_thread::get_id()] {
    EXPECT_NE(std::this_thread::get_id(), caller);
    std::thread([&] { EXPECT_FALSE(peer->stopped()); }).join();
    finished = true;
  });
  peer->wait();
  EXPECT_TRUE(finished);

  int calls = 0;
  peer->shutdown_then([&] { ++calls; });
  LoopPeer({})->shutdown_then([&] { ++calls; });
  peer->shutdown_then({});
  EXPECT_EQ(calls, 2);
}

}  // namespace
}  // namespace msgr::test
