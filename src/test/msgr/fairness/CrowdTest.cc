// Many honest peers against one limit.

#include <gtest/gtest.h>

#include <set>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

constexpr uint64_t kCrowdSize = 40;

std::vector<ConnectionRef> dial_together(const Node& client, const Node& server) {
  std::vector<ConnectionRef> crowd;
  while (crowd.size() < kCrowdSize) {
    crowd.push_back(client.connect_to(server, {.anonymous = true}));
  }
  return crowd;
}

TEST(Crowd, HandshakesBeyondTheLimitWaitAndNoneFails) {
  const std::string patient = "ms_connection_ready_timeout=60";
  const Node server(osd({Policy::stateless_server(), "ms_max_handshakes=2 " + patient}));
  const Node client({.options = patient});
  dial_together(client, server);
  client.await(Event::connect, kCrowdSize);
  EXPECT_EQ(client.counters().faults, 0U) << server.log();
}

TEST(Crowd, AllGetThroughAFullDispatchQueueEvenIfSomeLeaveItsLine) {
  Node server(osd({Policy::stateless_server(), "ms_dispatch_throttle_bytes=1"}));
  const Node client;
  const std::vector<ConnectionRef> crowd = dial_together(client, server);
  server.await(Event::accept, kCrowdSize);
  const std::vector<ConnectionRef> accepted = server->connections();
  const Gate gate;
  server.block_dispatch(gate);
  for (const ConnectionRef& connection : crowd) {
    send_range(connection, 0, 5);
  }
  std::set<ConnectionRef> staying;
  for (size_t i = 0; i < accepted.size(); ++i) {
    await([&] { return accepted[i]->stats().waiting_for == "ms_dispatch_throttle_bytes"; });
    if (i % 3 == 0) {
      accepted[i]->mark_down();
    } else if (i % 3 == 1) {
      accepted[i]->pause_delivery();
    } else {
      staying.insert(accepted[i]);
    }
  }
  gate.open();
  for (size_t count = 0; count < 5 * staying.size(); ++count) {
    EXPECT_TRUE(staying.contains(server.receive()->connection()));
  }
}

}  // namespace
}  // namespace msgr::test
