#include <gtest/gtest.h>

#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/select/FakeCandidate.h"

namespace msgr::test {
namespace {

class AutoSession : public testing::Test {
 protected:
  AutoSession() {
    red.traits.retry_interval = blue.traits.retry_interval = std::chrono::milliseconds(2);
  }

  /// The candidates are registered as an application would do it.
  NodeOptions listing(const std::string& list, Policy policy) {
    NodeOptions node{.policy = policy,
                     .options = "ms_type=async+auto ms_async_auto_stacks=" + list};
    node.messenger.workers = *WorkerPool::create(
        {.config = node_config(node.options),
         .log = [](LogLevel /*level*/, std::string_view /*line*/) {},
         .stacks = {{"async+red", red.factory()}, {"async+blue", blue.factory()}}});
    return node;
  }

  FakeCandidate red{"red"};
  FakeCandidate blue{"blue"};
};

TEST_F(AutoSession, ALosslessSessionClimbsBackThroughTheListAndFallsAgain) {
  red.peer_too_far = true;
  blue.refuses = true;
  Node server(osd(listing("red,blue,posix", Policy::stateful_server())));
  Node client(listing("red,blue,posix", Policy::lossless_client()));
  const ConnectionRef session = client.round_trip(client.connect_to(server));
  const auto carries = [&](const std::string& stack, size_t skipped) {
    await([&] { return session->info().stack == stack; });
    client.round_trip(session);
    EXPECT_EQ(session->info().skipped_stacks.size(), skipped);
  };
  carries("posix", 2);
  blue.refuses = false;
  carries("blue", 1);
  EXPECT_EQ(red.dials, 0) << "its own check had ruled the peer out";
  red.peer_too_far = false;
  carries("red", 0);

  red.refuses = true;
  red.breaks = true;
  client.round_trip(session);
  carries("blue", 1);
  EXPECT_EQ(server.count(Event::remote_reset) + client.count(Event::remote_reset), 0U);
}

TEST_F(AutoSession, AMessengerThatDoesNotKnowTheFirstHelloGetsTheNextCandidate) {
  Node server(osd(listing("blue,posix", Policy::stateless_server())));
  Node client(listing("red,blue,posix", Policy::lossy_client()));
  const ConnectionInfo info = client.round_trip(client.connect_to(server))->info();
  EXPECT_EQ(info.stack, "blue");
  ASSERT_EQ(info.skipped_stacks.size(), 1U);
  EXPECT_EQ(info.skipped_stacks[0].stack, "red");
  EXPECT_EQ(info.skipped_stacks[0].reason, "the peer does not know red");
}

}  // namespace
}  // namespace msgr::test
