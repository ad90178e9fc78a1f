// Any thread may call any method at any time, callbacks included.

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <random>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

/// Makes random calls, and keeps count of the callbacks that they are owed.
class Monkey {
 public:
  void act(Node& node, const ConnectionRef& connection) {
    const uint64_t dice = roll();
    switch (dice % 64) {
      case 0:
        ++owed;
        connection->mark_down([this] { --owed; });
        break;
      case 1:
        ++owed;
        connection->close_after_flush([this](const Error& /*error*/) { --owed; });
        break;
      case 2:
      case 3:
        node.cable().cut();
        break;
      case 4:
        connection->pause_delivery();
        [[fallthrough]];
      case 5:
        connection->resume_delivery();
        break;
      case 6:
        connection->send_keepalive();
        break;
      case 7:
        connection->set_user_state(std::make_shared<ConnectionRef>(connection));
        break;
      case 8:
        EXPECT_LE(connection->info().peer_addresses.size(), 1U);
        EXPECT_LT(connection->stats().send_queue_bytes + node->stats().send_queue_bytes, 1U << 30U);
        break;
      case 9:
        connection->post_after(std::chrono::microseconds(dice % 1000),
                               [this, &node, connection] { act(node, connection); });
        break;
      case 10:
        ++owed;
        owed -= connection->post([this] { --owed; }) ? 0 : 1;
        break;
      default:
        send_one(connection, dice / 64);
    }
  }

  uint64_t roll() {
    const std::lock_guard lock(mutex_);
    return random_();
  }

  std::atomic<int64_t> owed = 0;

 private:
  void send_one(const ConnectionRef& connection, uint64_t dice) {
    MessagePtr message = make_message(kQueued + dice % 4);
    message->data = bytes_.slice(0, dice % 101 == 0 ? bytes_.size() : dice % 5000);
    ++owed;
    owed -= connection->send_message(std::move(message), {[this](Outcome) { --owed; }}) ? 0 : 1;
  }

  const Buffer bytes_ = pattern(200'000, 0);
  std::mutex mutex_;
  std::mt19937_64 random_{9};
};

TEST(AnyThread, RandomCallsUpToAndPastShutdownEachCompleteOnceAndLeakNothing) {
  for (Policy policy : {Policy::lossless_peer(), Policy::lossy_client()}) {
    policy.throttle_bytes = 100'000;
    Monkey monkey;
    const Tally dispatched;
    const Recorder<std::weak_ptr<Connection>> handles;
    {
      std::deque<Node> nodes;
      for (int64_t number = 0; number < 3; ++number) {
        Node& node = nodes.emplace_back(osd({policy, "ms_send_queue_bytes=64K", true}, number));
        node.set_hooks({.message =
                            [&](MessagePtr& message) {
                              if (monkey.roll() % 2 == 0) {
                                monkey.act(node, message->connection());
                              }
                              message.reset();
                              dispatched();
                            },
                        .event =
                            [&](const Record& record) {
                              handles(record.connection);
                              monkey.act(node, record.connection);
                            }});
      }
      const auto keep_acting = [&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          Node& node = nodes[monkey.roll() % 3];
          monkey.act(node, node.connect_to(nodes[monkey.roll() % 3]));
          std::this_thread::sleep_for(std::chrono::microseconds(200));
        }
      };
      const std::jthread one(keep_acting);
      const std::jthread other(keep_acting);
      dispatched.await(600);
      for (Node& node : nodes) {
        node.stop();
      }
    }
    EXPECT_EQ(monkey.owed, 0);
    for (const std::weak_ptr<Connection>& handle : handles.all()) {
      ASSERT_TRUE(handle.expired());
    }
  }
}

TEST(AnyThread, AnOutcomeCallbackMaySendTheNextMessage) {
  struct Next {
    void operator()(Outcome /*outcome*/) const {
      if (tid < 60) {
        send(connection, numbered(tid, 1000), {Next{connection, tid + 1}});
      }
    }
    ConnectionRef connection;
    uint64_t tid;
  };
  for (const bool lossy : {true, false}) {
    Pair pair =
        lossy ? lossy_pair("ms_send_queue_bytes=1") : lossless_pair("ms_send_queue_bytes=1");
    if (!lossy) {
      pair.server.cable().cut_after_sending(1000);
    }
    Next{pair.dialled, 0}({});
    pair.server.receive_range(0, 60, 1000);
  }
}

}  // namespace
}  // namespace msgr::test
