#include <poll.h>

#include <cerrno>
#include <fstream>

#include "msg/Future.h"
#include "msg/async/LoopWorker.h"
#include "test/msgr/cluster/FakeMonitor.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

class Monitors : public testing::Test {
 protected:
  NodeOptions as(const std::string& name, const std::string& options = {}) const {
    return member(authority_, name, first_.address().to_string(), options);
  }
  static std::shared_ptr<MonitorClient> client_of(const Node& node) {
    return *node->monitor_client();
  }
  static void await_monitor(const Node& node, const FakeMonitor& monitor) {
    await([&] {
      return client_of(node)->status().monitor_addresses == AddressList{monitor.address()};
    });
  }

  Authority authority_;
  FakeMonitor first_{authority_};
};

TEST_F(Monitors, ACommandCarriesItsInputAndBringsItsOutput) {
  const Node node(as("client.a", "ms_max_message_bytes=4K"));
  const MonitorReply reply =
      client_of(node)
          ->command("{}", {.timeout = Duration::max(), .input = pattern(100000, 1)}, as_future)
          .get();
  must(reply.error);
  EXPECT_EQ(reply.text, "{}");
  EXPECT_EQ(reply.output, pattern(100000, 1));
  EXPECT_EQ(client_of(node)->status().fsid, FakeMonitor::kFsid);

  const MonitorReply refused = run_command(node, "forbidden");
  EXPECT_EQ(refused.result, -EACCES);
  EXPECT_EQ(refused.error.code(), Errc::permission_denied);
  EXPECT_TRUE(mentions(refused.error, "mon caps"));
}

// This needs with-own-network.sh, which gives it an /etc/hosts of its own.
TEST(MonitorsByName, AnUnknownNameAndADeadAddressArePassedOver) {
  ASSERT_NE(std::getenv("IN_OWN_NETWORK"), nullptr);
  std::ofstream("/etc/hosts") << "127.0.0.11 mon-a\n127.0.0.12 mon-a\n";
  Authority authority;
  const FakeMonitor monitor(authority, *Address::parse("127.0.0.12:3300"));
  const Node node(member(authority, "client.a", "absent,Mon-A:6789"));
  EXPECT_EQ(logged_in(node).monitor_addresses, AddressList{monitor.address()});
  must(run_command(node, "{}").error);
}

TEST_F(Monitors, TheClientMovesToOneThatOnlyTheMapNamesWithItsIdAndItsCommands) {
  const FakeMonitor second(authority_);
  first_.publish({first_.address(), second.address()});
  first_.ignores_commands = true;
  const Node node(as("client.a"));
  auto reply = client_of(node)->command("{}", {.timeout = kPatience}, as_future);
  first_.commands.await(1);
  const uint64_t global_id = client_of(node)->status().global_id;
  first_.node().stop();
  must(reply.get().error);
  EXPECT_EQ(client_of(node)->status().monitor_addresses, AddressList{second.address()});
  EXPECT_EQ(client_of(node)->status().global_id, global_id);
}

TEST_F(Monitors, AnAddressThatHasPassedToAnotherClusterCostsNoIdAndNoCommand) {
  Authority foreign;
  const FakeMonitor stranger(foreign);
  const Address later = unused_address();
  first_.publish({stranger.address(), later});
  const Node node(as("client.a"));
  const uint64_t global_id = logged_in(node).global_id;
  first_.node().stop();
  await([&] {
    const Error error = run_command(node, "{}", 300ms).error;
    EXPECT_EQ(error.code(), Errc::timed_out);
    return error.message().find("the key is wrong") != std::string::npos;
  });
  auto reply = client_of(node)->command("{}", {.timeout = kPatience}, as_future);
  const FakeMonitor back(authority_, later);
  must(reply.get().error);
  EXPECT_EQ(client_of(node)->status().global_id, global_id);
}

TEST_F(Monitors, AFrozenOneIsLeft) {
  const FakeMonitor second(authority_);
  first_.publish({second.address()});
  const Node node(as("client.a", "ms_mon_heartbeat_timeout=0.4 ms_mon_login_timeout=0.4"));
  logged_in(node);
  first_.node().cable().black_hole();
  await_monitor(node, second);
}

TEST_F(Monitors, OneThatAnswersHeartbeatsButNoRenewalIsLeft) {
  const FakeMonitor second(authority_);
  first_.publish({second.address()});
  first_.ignores_renewals = true;
  const Node node(as("osd.1", "ms_mon_heartbeat_timeout=0.4"));
  EXPECT_EQ(logged_in(node).monitor_addresses, AddressList{second.address()});
}

TEST_F(Monitors, DeadAndFrozenOnesInTheListArePassedOver) {
  const ReservedPort dead;
  const ReservedPort frozen;
  frozen.listen_in_silence();
  const std::string list = dead.address().to_string() + "," + frozen.address().to_string() + "," +
                           first_.address().to_string();
  for (int order = 0; order < 3; ++order) {
    logged_in(Node(as("client.a", "ms_mon_login_timeout=0.2 mon_host=" + list)));
  }
}

TEST_F(Monitors, IfNoneAnswersTheErrorNamesEach) {
  const ReservedPort dead;
  const ReservedPort frozen;
  frozen.listen_in_silence();
  const Node node(as("osd.1", "ms_mon_login_timeout=0.1 mon_host=" + dead.address().to_string() +
                                  "," + frozen.address().to_string()));
  await([&] { return node.logged("cannot reach a monitor"); });
  const Error error = run_command(node, "{}", 10ms).error;
  EXPECT_EQ(error.code(), Errc::timed_out);
  EXPECT_TRUE(mentions(error, dead.address().to_string()));
  EXPECT_TRUE(mentions(error, frozen.address().to_string()));
}

TEST_F(Monitors, AWrongKeyFailsACommandWithoutItsTimeoutAndACorrectedOneIsPickedUp) {
  const Keyrings files;
  const Node node(as("client.a", "keyring=" + files.generate("k", {"client.a"})));
  const Error error = run_command(node, "{}").error;
  EXPECT_EQ(error.code(), Errc::permission_denied);
  EXPECT_TRUE(mentions(error, "the key is wrong"));
  files.write("k", read_file(authority_.keyring_of("client.a")));
  await([&] { return !run_command(node, "{}").error; });
}

TEST_F(Monitors, ABadMonHostStopsNoMessengerAndIsNamedWhenItIsNeeded) {
  const Node node(as("osd.1", "mon_host=192.0.2.300"));
  EXPECT_TRUE(node.logged("mon_host has '192.0.2.300'"));
  EXPECT_TRUE(mentions(run_command(node, "{}").error, "mon_host has '192.0.2.300'"));
}

TEST_F(Monitors, TicketsAreRenewedUnaskedOnTheSameSocket) {
  authority_.set_validity(2s);
  const Node node(as("osd.1"));
  const uint64_t global_id = logged_in(node).global_id;
  await([&] { return authority_.logins() >= 3; });
  EXPECT_EQ(logged_in(node).global_id, global_id);
  EXPECT_EQ(first_.node().count(Event::accept), 1U);
}

TEST_F(Monitors, ANewMapBringsARenewalAndAForgottenIdIsReplaced) {
  const Node node(as("client.a"));
  const uint64_t global_id = logged_in(node).global_id;
  authority_.forget_global_ids();
  first_.publish({});
  await([&] { return client_of(node)->status().global_id > global_id; });
  EXPECT_TRUE(node.logged("no longer know the global id"));
}

TEST_F(Monitors, TheFeatureThatNewerOnesRequireIsOffered) {
  const FakeMonitor strict(authority_, any_port(), uint64_t{1} << 38U);
  logged_in(Node(as("client.a", "mon_host=" + strict.address().to_string())));
}

TEST_F(Monitors, CommandsThatWaitAreBoundedAndEachEndsOnce) {
  constexpr size_t kLimit = 4096;
  const Recorder<Errc> ends;
  std::shared_ptr<MonitorClient> client;
  {
    const Node node(as("client.a", "mon_host=" + unused_address().to_string()));
    client = client_of(node);
    for (size_t i = 0; i <= kLimit; ++i) {
      client->command("{}", {.timeout = kPatience},
                      [ends](const MonitorReply& reply) { ends(reply.error.code()); });
    }
    EXPECT_EQ(ends.first(), Errc::queue_full);
  }
  EXPECT_EQ(std::ranges::count(ends.all(), Errc::closed), kLimit);
  EXPECT_EQ(client->command("{}", as_future).get().error.code(), Errc::closed);
}

TEST_F(Monitors, ADrainEndsTheSessionAndWhatWaitsOnIt) {
  first_.ignores_commands = true;
  const Node node(as("osd.1"));
  auto reply = client_of(node)->command("{}", {.timeout = kPatience}, as_future);
  first_.commands.await(1);
  node->drain(kPatience);
  node->wait();
  EXPECT_EQ(reply.wait_for(0s), std::future_status::ready);
  EXPECT_EQ(reply.get().error.code(), Errc::closed);
}

TEST_F(Monitors, AForkedChildIsToldAndLeavesTheSessionAlone) {
  const Node node(as("client.a"));
  logged_in(node);
  EXPECT_TRUE(holds_in_child([&] { return run_command(node, "{}").error.code() == Errc::forked; }));
  must(run_command(node, "{}").error);
  EXPECT_EQ(first_.node().count(Event::accept), 1U);
}

TEST_F(Monitors, BeforeTheStartNothingIsDialled) {
  NodeOptions options = as("client.a");
  options.start = Start::manually;
  const Node node(options);
  EXPECT_EQ(run_command(node, "{}").error.code(), Errc::wrong_state);
  EXPECT_EQ(first_.node().cable().sockets(), 0U);
}

TEST_F(Monitors, AShutdownMayComeAtAnyMomentOfALogin) {
  for (int delay = 0; delay < 20; ++delay) {
    const Recorder<bool> ends;
    {
      const Node node(as("osd.1"));
      client_of(node)->log_in(kPatience,
                              [ends](const Result<MonitorStatus>& status) { ends(!status); });
      std::this_thread::sleep_for(delay * 200us);
    }
    EXPECT_EQ(ends.all().size(), 1U);
  }
}

TEST_F(Monitors, OnTheApplicationsLoopTheMessengerMayBeDestroyedInItsCompletion) {
  const std::shared_ptr<LoopWorker> loop = *LoopWorker::create({.single_thread = true});
  MessengerOptions options = options_for("client.a", as("client.a").options);
  options.workers = *WorkerPool::create({.workers = {loop}});
  std::unique_ptr<Messenger> messenger = *Messenger::create(std::move(options));
  must(messenger->start());
  std::string text;
  (*messenger->monitor_client())
      ->command("{}", [&, thread = std::this_thread::get_id()](const MonitorReply& reply) {
        EXPECT_EQ(std::this_thread::get_id(), thread);
        text = reply.text;
        messenger->shutdown_then([&] { messenger.reset(); });
      });
  for (pollfd ready{loop->descriptor(), POLLIN, 0};
       loop->in_use() && poll(&ready, 1, 100'000) == 1;) {
    loop->run_once();
  }
  EXPECT_EQ(text, "{}");
  EXPECT_EQ(messenger, nullptr);
}

/// Hands out the task that cancels the operation, as a coroutine's cancellation slot would use it.
struct Cancellable {
  Recorder<Errc> ends;
};

}  // namespace
}  // namespace msgr::test

template <>
struct msgr::TokenAdapter<msgr::test::Cancellable> {
  static constexpr bool kAdapts = true;

  template <typename Value, typename Operation>
  static Task start(Operation operation, const test::Cancellable& token) {
    return operation([ends = token.ends](const Value& reply) { ends(reply.error.code()); });
  }
};

namespace msgr::test {
namespace {

TEST_F(Monitors, ACommandCanBeCancelled) {
  first_.ignores_commands = true;
  const Node node(as("client.a"));
  const Cancellable token;
  const Task cancel = client_of(node)->command("{}", {.timeout = kPatience}, token);
  first_.commands.await(1);
  cancel();
  EXPECT_EQ(token.ends.first(), Errc::cancelled);
}

}  // namespace
}  // namespace msgr::test
