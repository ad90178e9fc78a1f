// Random dials, drops and sends among 8 servers and 32 clients.

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <random>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

/// Keeps the expectations, by connection handle and so across its reconnects. A stream is what one
/// end sends on one handle; the other end echoes it.
class Ledger {
 public:
  size_t open(ConnectionRef connection) {
    const std::lock_guard lock(mutex_);
    streams_.push_back({std::move(connection)});
    return streams_.size() - 1;
  }

  /// Returns false if the stream's connection has closed.
  bool send_next(size_t id, size_t data_bytes) {
    std::unique_lock lock(mutex_);
    Stream& stream = streams_[id];
    const size_t index = stream.entries.size();
    MessagePtr message = numbered(id << 32U | index, 0, id % 2 == 0 ? kEcho : kFastEcho);
    stream.entries.push_back({data_bytes});
    message->front = bytes_for(message->tid + 1, data_bytes % 200);
    message->middle = bytes_for(message->tid + 2, data_bytes % 3);
    message->data = bytes_for(message->tid, data_bytes);
    ++without_outcome_;
    lock.unlock();

    const SendResult result = stream.connection->send_message(
        std::move(message), {[this, id, index](Outcome outcome) { settle(id, index, outcome); }});
    if (!result) {
      EXPECT_EQ(result.error.code(), Errc::closed) << result.error;
      settle(id, index, Outcome::not_sent);
    }
    return static_cast<bool>(result);
  }

  void drop(size_t id) {
    streams_[id].dropped = true;
    streams_[id].connection->mark_down();
  }

  /// Each arrival must be the very next of its stream, with the right bytes.
  void arrive(const Message& message) {
    const std::lock_guard lock(mutex_);
    Stream& stream = streams_.at(message.tid >> 32U);
    const bool echo = message.type == kQueued;
    const size_t index = message.tid & UINT32_MAX;
    ASSERT_EQ(index, (echo ? stream.echoed : stream.arrived)++)
        << "stream " << (message.tid >> 32U);
    const size_t data_bytes = stream.entries.at(index).data_bytes;
    EXPECT_EQ(message.front, bytes_for(message.tid + 1, data_bytes % 200));
    EXPECT_EQ(message.middle, bytes_for(message.tid + 2, data_bytes % 3));
    EXPECT_EQ(message.data, bytes_for(message.tid, data_bytes));
    EXPECT_TRUE(!echo || message.connection() == stream.connection) << "it reached a later session";
  }

  void await_outcomes_but(size_t count) {
    std::unique_lock lock(mutex_);
    if (!settled_.wait_for(lock, kPatience, [&] { return without_outcome_ <= count; })) {
      give_up(std::to_string(without_outcome_) + " outcomes never came", Where::current());
    }
  }

  /// Waits until all that must arrive has. Only a dropped stream may stop short, or, if
  /// `may_break`, one whose connection has closed.
  void await_all(bool may_break) {
    await_outcomes_but(0);
    for (const Stream& stream : streams_) {
      const auto finished = [&] {
        const bool closed = stream.connection->state() == ConnectionState::closed;
        const std::lock_guard lock(mutex_);
        const auto acknowledged =
            std::ranges::count(stream.entries, Outcome::acknowledged, &Entry::outcome);
        return stream.dropped || (may_break && closed)
                   ? std::cmp_greater_equal(stream.arrived, acknowledged)
                   : stream.echoed == stream.entries.size();
      };
      ASSERT_TRUE(eventually(finished))
          << stream.entries.size() << " sent, " << stream.arrived << " arrived, " << stream.echoed
          << " echoed; " << stream.connection->state() << ", " << stream.connection->last_error();
    }
  }

  /// Once the messengers have stopped. Returns how many messages were echoed.
  size_t audit() const {
    size_t echoed = 0;
    for (const Stream& stream : streams_) {
      for (size_t index = 0; index < stream.arrived; ++index) {
        EXPECT_NE(stream.entries[index].outcome, Outcome::not_sent);
      }
      echoed += stream.echoed;
    }
    return echoed;
  }

 private:
  struct Entry {
    size_t data_bytes;
    std::optional<Outcome> outcome{};
  };
  struct Stream {
    ConnectionRef connection;
    std::vector<Entry> entries{};
    size_t arrived = 0;
    size_t echoed = 0;
    bool dropped = false;
  };

  BufferList bytes_for(uint64_t tid, size_t size) const {
    return source_.slice(tid % 65'521, size);
  }

  void settle(size_t id, size_t index, Outcome outcome) {
    const std::lock_guard lock(mutex_);
    EXPECT_FALSE(std::exchange(streams_[id].entries[index].outcome, outcome)) << "a second outcome";
    --without_outcome_;
    settled_.notify_all();
  }

  const Buffer source_ = pattern(5 * kMegabyte, 6);
  std::mutex mutex_;
  std::condition_variable settled_;
  std::deque<Stream> streams_;
  size_t without_outcome_ = 0;
};

struct Mix {
  const char* name;
  Policy client;
  Policy server;
};

std::ostream& operator<<(std::ostream& out, const Mix& mix) { return out << mix.name; }

class Stress : public testing::TestWithParam<Mix> {
 protected:
  static constexpr size_t kServers = 8;
  static constexpr size_t kClients = 32;
  static constexpr size_t kSteps = 400;

  /// Returns how many faults the messengers saw on connections that were never dropped.
  uint64_t run(const std::string& injection) {
    add_nodes(kServers, GetParam().server, injection);
    add_nodes(kClients, GetParam().client, injection);
    for (size_t step = 0; step < kSteps; ++step) {
      take_step(step == kSteps / 2 ? 4 * kMegabyte : random_size());
      ledger_.await_outcomes_but(24);
    }
    ledger_.await_all(GetParam().server.lossy && !injection.empty());

    uint64_t faults = 0;
    for (size_t client = kServers; client < nodes_.size(); client += 2) {
      faults += nodes_[client].counters().faults;
    }
    nodes_.clear();
    EXPECT_GT(ledger_.audit(), kSteps / 4);
    return faults;
  }

  bool peers() const { return !GetParam().server.server; }

 private:
  void add_nodes(size_t count, const Policy& policy, const std::string& injection) {
    NodeOptions options{policy, injection};
    options.messenger.workers = *WorkerPool::create({.config = node_config(injection)});
    for (size_t i = 0; i < count; ++i) {
      const auto number = static_cast<int64_t>(nodes_.size());
      nodes_.emplace_back(policy.server || peers() ? osd(options, number) : options);
      nodes_.back().set_hooks({.message = [this](MessagePtr& message) {
        ledger_.arrive(*message);
        if (message->type == kQueued) {
          message.reset();
        }
      }});
    }
  }

  size_t random_size() {
    const size_t limit = random_() % 100 == 0 ? kMegabyte : size_t{1} << random_() % 15;
    return random_() % limit;
  }

  /// Odd clients drop connections. With even ones, peers send in both directions and so race.
  void take_step(size_t data_bytes) {
    const size_t client = kServers + random_() % kClients;
    const size_t server = (client / 2 + random_() % 2) % kServers;
    const bool backwards = peers() && client % 2 == 0 && random_() % 2 == 0;
    const auto route = backwards ? std::pair(server, client) : std::pair(client, server);
    if (!open_.contains(route)) {
      open_[route] = ledger_.open(nodes_[route.first].connect_to(nodes_[route.second]));
    }
    const bool alive = ledger_.send_next(open_[route], data_bytes);
    if (alive && client % 2 == 1 && random_() % 6 == 0) {
      ledger_.drop(open_[route]);
      open_.erase(route);
    } else if (!alive) {
      open_.erase(route);
    }
  }

  std::mt19937 random_{7};
  Ledger ledger_;
  std::deque<Node> nodes_;
  std::map<std::pair<size_t, size_t>, size_t> open_;
};

TEST_P(Stress, KeepsEveryPromise) {
  const uint64_t faults = run("");
  EXPECT_TRUE(peers() || faults == 0) << faults;
}

TEST_P(Stress, KeepsEveryPromiseUnderInjectedFailuresAndDelays) {
  EXPECT_GT(run("ms_inject_socket_failures=100 ms_inject_delay_probability=0.02 "
                "ms_inject_delay_max=5ms ms_inject_internal_delays=500us"),
            0U);
}

INSTANTIATE_TEST_SUITE_P(
    Policies, Stress,
    testing::Values(
        Mix{"stateless", Policy::lossy_client(), Policy::stateless_server()},
        Mix{"registered", Policy::lossy_client(), Policy::stateless_registered_server()},
        Mix{"stateful", Policy::lossless_client(), Policy::stateful_server()},
        Mix{"peer", Policy::lossless_peer(), Policy::lossless_peer()},
        Mix{"peer_reuse", Policy::lossless_peer_reuse(), Policy::lossless_peer_reuse()}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace msgr::test
