// examples/unix-stack, used as an application would: its option, its metrics and its candidacy.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <nlohmann/json.hpp>

#include "Name.h"
#include "UnixStack.h"
#include "msg/Monitoring.h"
#include "msg/async/Candidate.h"
#include "msg/async/ThreadWorker.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

Result<Config> load(std::vector<const char*> flags) {
  flags.insert(flags.begin(), {"daemon", "--ms_type=async+unix", "--ms_async_op_threads=1"});
  const Result<Arguments> arguments =
      Arguments::parse(static_cast<int>(flags.size()), flags.data(), unix_stack::options());
  if (!arguments) {
    return arguments.error();
  }
  return Config::load({.arguments = *arguments});
}

Config as_candidate() {
  return *load({"--ms_type=async+auto", "--ms_async_auto_stacks=unix posix"});
}

/// A pool that knows the stack, and the messengers on it.
class Daemon final : private Dispatcher {
 public:
  explicit Daemon(const Config& config) {
    const auto keep = [this](LogLevel /*level*/, std::string_view line) {
      const std::lock_guard lock(mutex_);
      log_ += line;
    };
    const auto workers = *WorkerPool::create(
        {.config = config, .log = keep, .stacks = {{"async+unix", unix_stack::make_stack}}});
    client = *Messenger::create({.config = config, .workers = workers});
    client->start().check();
    server =
        *Messenger::create({.name = {EntityType::osd, 0}, .config = config, .workers = workers});
    server->add_dispatcher_tail(*this);
    server->bind("v2:127.0.0.1:0").check();
    server->start().check();
  }

  /// Sends 32 KiB, which the kernel's usual send buffer takes at once, and waits until they arrive.
  ConnectionRef send_to(Daemon& peer) const {
    ConnectionRef connection = client->connect_to(EntityType::osd, peer.server->addresses());
    MessagePtr message = make_message(0x1000);
    message->data.append(std::string(size_t{32} << 10U, 'x'));
    connection->send_message(std::move(message)).error.check();
    EXPECT_TRUE(eventually([&] { return peer.received_ > 0; }))
        << connection->last_error().message();
    return connection;
  }

  uint64_t metric(std::string_view name) const {
    const StackStats stats = client->stats().stack;
    return stats.metrics
        .at(std::ranges::find(stats.metrics, name, &StackMetric::name) - stats.metrics.begin())
        .value;
  }

  std::string log() {
    const std::lock_guard lock(mutex_);
    return log_;
  }

 private:
  bool ms_dispatch(MessagePtr& /*message*/) override {
    ++received_;
    return true;
  }

  std::atomic<int> received_ = 0;
  std::mutex mutex_;
  std::string log_;

 public:
  // Last, so that they stop before what they call is destroyed.
  std::unique_ptr<Messenger> server;
  std::unique_ptr<Messenger> client;
};

/// Both ends are on one worker, so nothing is read during a send.
uint64_t short_sends_with(const Config& config) {
  Daemon daemon(config);
  EXPECT_EQ(daemon.send_to(daemon)->info().stack, "unix");
  return daemon.metric("unix_short_sends");
}

TEST(UnixStack, ItsOptionActsFromAFileTheEnvironmentAndAFlag) {
  EXPECT_EQ(short_sends_with(*load({})), 0U);

  const TempFolder folder;
  const std::string file = folder.write("ceph.conf", "[global]\nms unix sndbuf = 4K\n");
  EXPECT_GT(short_sends_with(*load({"-c", file.c_str()})), 0U);
  EXPECT_GT(short_sends_with(*load({"--ms_unix_sndbuf", "4K"})), 0U);

  setenv("MSGR_MS_UNIX_SNDBUF", "4K", 1);
  const Config from_environment = *load({});
  unsetenv("MSGR_MS_UNIX_SNDBUF");
  EXPECT_GT(short_sends_with(from_environment), 0U);

  Config candidate = as_candidate();
  candidate.set("ms_unix_sndbuf", "4K").check();
  EXPECT_GT(short_sends_with(candidate), 0U);
}

TEST(UnixStack, ABadValueOrAMissingDeclarationIsAnError) {
  for (const char* flag : {"--ms_unix_sndbuf=plenty", "--ms_unix_sndbuf=2G"}) {
    EXPECT_TRUE(contains(load({flag}).error().message(), "ms_unix_sndbuf cannot be"));
  }
  const auto workers = *WorkerPool::create({.stacks = {{"async+unix", unix_stack::make_stack}}});
  EXPECT_TRUE(
      contains(Messenger::create({.config = *load({}), .workers = workers}).error().message(),
               "give the WorkerPool a Config"));
}

TEST(UnixStack, TheCommandLearnsItsOptionAndItsNameFromADaemon) {
  const TempFolder folder;
  const std::string admin = folder.path("admin");
  const Daemon daemon(*load({"--ms_admin_socket", admin.c_str()}));
  const std::string file = folder.write(
      "ceph.conf", "ms type = async+auto\nms async auto stacks = unix posix\nms unix sndbuf = 8K");
  const Words show = bare_command({"config", "-c", file, "--options-from", admin, "--json"});

  const Finished shown = run(show);
  EXPECT_EQ(shown.status, 0) << shown;
  EXPECT_EQ(nlohmann::json::parse(shown.out).at("ms_unix_sndbuf"),
            (nlohmann::json{{"value", 8192}, {"source", file + ":3"}}));
  EXPECT_TRUE(failed_with(run(show + Words{"--ms_unix_sndbuf=2G"}), "from 0 to 1G"));
}

TEST(UnixStack, ItsMetricsAppearInEveryForm) {
  for (Config config : {*load({}), as_candidate()}) {
    const TempFolder folder;
    const std::string admin = folder.path("admin");
    config.set("ms_admin_socket", admin).check();
    Daemon daemon(config);
    EXPECT_EQ(daemon.metric("unix_sockets_opened"), 0U);
    const ConnectionRef connection = daemon.send_to(daemon);

    EXPECT_EQ(daemon.metric("unix_open_sockets"), 2U);
    EXPECT_TRUE(contains(
        stats_as_json({daemon.server.get()}),
        R"("metrics":{"unix_sockets_opened":2,"unix_open_sockets":2,"unix_short_sends":0})"));
    const std::string page = stats_as_prometheus({daemon.server.get()});
    EXPECT_TRUE(contains(page, "# TYPE msgr_stack_unix_open_sockets gauge\n"));
    EXPECT_TRUE(contains(page, R"(msgr_stack_unix_sockets_opened_total{name="osd.0",)"
                               R"(network="public",messenger="0"} 2)"));
    EXPECT_TRUE(contains(run(bare_command({"stats", admin})).out,
                         "stack: unix_sockets_opened=2 unix_open_sockets=2 unix_short_sends=0\n"));

    connection->mark_down();
    EXPECT_TRUE(eventually([&] { return daemon.metric("unix_open_sockets") == 0; }));
    EXPECT_EQ(daemon.metric("unix_sockets_opened"), 2U);
  }
}

TEST(UnixStack, IsChosenWhenBothEndsListIt) {
  Daemon peer(as_candidate());
  const Daemon daemon(as_candidate());
  const ConnectionInfo info = daemon.send_to(peer)->info();
  EXPECT_EQ(info.stack, "unix");
  EXPECT_TRUE(info.skipped_stacks.empty());
  EXPECT_EQ(peer.metric("unix_open_sockets"), 1U);
}

TEST(UnixStack, IsPassedOverWithAReasonIfThePeerLacksIt) {
  for (const char* type : {"--ms_type=async+posix", "--ms_type=async+auto"}) {
    Daemon peer(*load({type}));
    Daemon daemon(as_candidate());
    const ConnectionInfo info = daemon.send_to(peer)->info();
    EXPECT_EQ(info.stack, "posix");
    ASSERT_EQ(info.skipped_stacks.size(), 1U);
    EXPECT_EQ(info.skipped_stacks[0].stack, "unix");
    EXPECT_TRUE(contains(info.skipped_stacks[0].reason, "does not offer Unix sockets"));
    EXPECT_EQ(info.stack_reason, info.skipped_stacks[0].reason);

    EXPECT_EQ(peer.send_to(daemon)->info().stack, "posix");
    EXPECT_EQ(daemon.metric("unix_sockets_opened"), 0U);
  }
}

// The check only binds, so nothing is sent to these addresses.
TEST(UnixStack, RulesOutAPeerOnAnotherHost) {
  const auto stack =
      *unix_stack::make_stack({.config = *load({}), .workers = {ThreadWorker::create()}});
  const auto check = [&](const char* peer) {
    return stack->candidate()->check_peer(*SocketAddress::parse(peer), {});
  };
  EXPECT_FALSE(check("127.0.0.1:6800"));
  EXPECT_EQ(check("203.0.113.77:6800").message(), "203.0.113.77 is another host");
}

TEST(UnixStack, TakesOnlyTheSocketThatThePeerNamed) {
  for (const bool another_connects : {false, true}) {
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const timeval patience{.tv_sec = kPatience.count(), .tv_usec = 0};
    setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    const SocketAddress address = private_test_address();
    ASSERT_EQ(bind(listener, address.native(), address.native_length()), 0);
    ASSERT_EQ(listen(listener, 4), 0);

    Daemon daemon(as_candidate());
    const ConnectionRef connection = daemon.client->connect_to(
        EntityType::osd, *parse_address_list("v2:" + address.to_string()));
    const int channel = accept(listener, nullptr, nullptr);
    std::string hello(24, ' ');
    ASSERT_EQ(recv(channel, hello.data(), hello.size(), MSG_WAITALL), 24);
    const int other = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (unix_stack::Name name("msgr-token/" + hello.substr(8)); another_connects) {
      ASSERT_EQ(connect(other, name.native(), name.length), 0);
    }
    ASSERT_EQ(send(channel, "msgrUNIXabcdefghijklmnop", 24, MSG_NOSIGNAL), 24);

    const char* reason = another_connects ? "took our Unix socket" : "could not connect to our";
    EXPECT_TRUE(eventually([&] { return daemon.log().find(reason) != std::string::npos; }))
        << daemon.log();
    EXPECT_EQ(daemon.metric("unix_sockets_opened"), 0U);
    for (const int descriptor : {other, channel, listener}) {
      close(descriptor);
    }
  }
}

}  // namespace
}  // namespace msgr::test
