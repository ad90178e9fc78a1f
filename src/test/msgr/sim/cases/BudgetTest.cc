// A send budget that dead or paused peers have used up.

#include "test/msgr/sim/cases/SimTest.h"

namespace msgr::sim {
namespace {

constexpr Letter kLargeLetter{.data_bytes = 5000};

/// One large message is more than the budget, and more than the overdraft.
class TightSendBudget : public SimTest {
 protected:
  /// A peer that is dialled for ever keeps what is queued for it.
  void give_budget_to_a_dead_peer() {
    SimNode& dead = cluster.add();
    dead.kill(0s);
    ASSERT_NE(node.send(node.connect(dead), kLargeLetter), 0U);
  }

  void expect_room_after_a_refusal(const ConnectionRef& connection) {
    ASSERT_EQ(node.send(connection, kLargeLetter), 0U);
    const Handle& handle = *cluster.oracle.find(connection);
    ASSERT_TRUE(simulation.run_until([&] { return !handle.owed_room; }, 1min));
    const MessageId id = node.send(connection, kLargeLetter);
    simulation.run_for(1s);
    EXPECT_EQ(peer.seen().messages.back(), id);
  }

  SimNode& node = cluster.add({.options = "ms_total_send_queue_bytes=4000"});
  SimNode& peer = cluster.add();
};

TEST_F(TightSendBudget, APausedConnectionDoesNotKeepTheOverdraft) {
  SimNode& other = cluster.add();
  const ConnectionRef healthy = establish(node, peer);
  const ConnectionRef paused = establish(node, other);
  give_budget_to_a_dead_peer();
  // The acknowledgement will wait behind this message.
  node.pause(paused);
  other.send(other.connections().front());
  simulation.run_for(10ms);
  ASSERT_NE(node.send(paused, kLargeLetter), 0U);
  expect_room_after_a_refusal(healthy);
}

TEST_F(TightSendBudget, ASessionInStandbyDialsForARefusedMessage) {
  const ConnectionRef connection = establish(node, peer);
  latest_dial().cut();
  simulation.run_for(10ms);
  ASSERT_EQ(connection->state(), ConnectionState::standby);
  give_budget_to_a_dead_peer();
  expect_room_after_a_refusal(connection);
}

using SendRoom = SimTest;

TEST_F(SendRoom, ASessionDoesNotMakeWayForItself) {
  SimNode& server =
      cluster.add(server_spec("ms_total_send_queue_bytes=4000 ms_connection_ready_timeout=1"));
  SimNode& client = cluster.add(client_spec());
  establish(client, server);
  const ConnectionRef connection = server.connections().front();
  client.kill(100ms);
  ASSERT_NE(server.send(connection, kLargeLetter), 0U);
  ASSERT_EQ(server.send(connection, kLargeLetter), 0U);
  simulation.run_for(1min);
  EXPECT_EQ(connection->state(), ConnectionState::standby);
}

}  // namespace
}  // namespace msgr::sim
