// Two cores cannot show how workers scale, so this looks for what would stop them.

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <set>
#include <thread>

#include "msg/Messenger.h"
#include "test/msgr/sharing/WriteLog.h"

namespace msgr::test {
namespace {

constexpr size_t kWorkers = 8;
constexpr uint64_t kWarmUpMessages = 120;
constexpr uint64_t kMessages = 600;  // On each connection.
constexpr std::array<size_t, 4> kSizes = {64, 300, 4096, 40'000};

struct Load {
  const char* stack = "async+posix";
  bool lossy = true;
  bool queued = false;
};

/// Serves both ends, and answers each message until its `tid` has counted down. With one message
/// in flight on a connection, whatever is done for each batch is done for each message too.
class Volley final : public Dispatcher {
 public:
  explicit Volley(bool queued) : queued_(queued) {}

  void play(const std::vector<ConnectionRef>& connections, uint64_t messages) {
    unfinished_ = connections.size();
    for (const ConnectionRef& connection : connections) {
      connection->post([connection, messages] { send(*connection, messages); });
    }
    while (unfinished_ > 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

 private:
  bool ms_can_fast_dispatch(const MessageHeader& /*header*/) const override { return !queued_; }
  bool ms_dispatch(MessagePtr& message) override {
    ms_fast_dispatch(std::move(message));
    return true;
  }
  void ms_fast_dispatch(MessagePtr message) override {
    if (message->tid == 0) {
      --unfinished_;
    } else {
      send(*message->connection(), message->tid - 1);
    }
  }

  static void send(Connection& connection, uint64_t tid) {
    MessagePtr message = make_message(1);
    message->tid = tid;
    message->front = Buffer::copy_of("fields");
    message->data = Buffer::copy_of(std::string(kSizes[tid / 2 % kSizes.size()], 'x'));
    connection.send_message(std::move(message)).error.check();
  }

  const bool queued_;
  std::atomic<size_t> unfinished_ = 0;
};

/// The lines that move for at least one message in 25. Each size is a quarter of the messages.
std::vector<std::string> shared_lines(const Load& load) {
  clear_write_log();
  {
    Config config;
    config.set("ms_type", load.stack).check();
    config.set("ms_async_op_threads", std::to_string(kWorkers)).check();
    config.set("ms_log_level", "error").check();
    const std::shared_ptr<WorkerPool> workers = *WorkerPool::create({.config = config});
    Volley volley(load.queued);
    const auto make = [&](EntityName name, Policy policy) {
      policy.throttle_bytes = 500 << 20;
      policy.throttle_messages = 256;
      std::unique_ptr<Messenger> messenger =
          *Messenger::create({.name = name, .config = config, .workers = workers});
      messenger->set_default_policy(policy);
      messenger->add_dispatcher_tail(volley);
      return messenger;
    };
    auto client = make({EntityType::client, 0},
                       load.lossy ? Policy::lossy_client() : Policy::lossless_client());
    client->start().check();
    // A lossless session needs a server of its own.
    std::vector<std::unique_ptr<Messenger>> servers;
    std::vector<ConnectionRef> connections;
    for (size_t i = 0; i < kWorkers; ++i) {
      if (servers.empty() || !load.lossy) {
        servers.push_back(
            make({EntityType::osd, static_cast<int64_t>(i)},
                 load.lossy ? Policy::stateless_server() : Policy::stateful_server()));
        servers.back()->bind("127.0.0.1:0").check();
        servers.back()->start().check();
      }
      connections.push_back(client->connect_to(EntityType::osd, servers.back()->addresses(),
                                               {.anonymous = load.lossy}));
    }
    volley.play(connections, kWarmUpMessages);
    set_logging_writes(true);
    volley.play(connections, kMessages);
    set_logging_writes(false);

    std::set<size_t> used;
    servers.push_back(std::move(client));
    for (const auto& messenger : servers) {
      for (const ConnectionRef& connection : messenger->connections()) {
        used.insert(connection->stats().worker);
      }
    }
    EXPECT_EQ(used.size(), kWorkers);
  }
  return lines_that_moved(kWorkers * kMessages / 25);
}

const std::vector<std::string> kNone;

TEST(Sharing, WorkersOnTcpWriteNoLineInCommon) {
  EXPECT_EQ(shared_lines({.lossy = true}), kNone);
  EXPECT_EQ(shared_lines({.lossy = false}), kNone);
}

TEST(Sharing, NorDoWorkersOnRdma) { EXPECT_EQ(shared_lines({.stack = "async+rdma"}), kNone); }

// This also shows that the log sees what is shared.
TEST(Sharing, QueuedDispatchSharesItsQueue) { EXPECT_NE(shared_lines({.queued = true}), kNone); }

}  // namespace
}  // namespace msgr::test
