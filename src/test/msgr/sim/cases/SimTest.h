#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "test/msgr/sim/cluster/Cluster.h"

namespace msgr::sim {

using Ids = std::vector<MessageId>;

/// Tests print their traces if MSGR_SIM_TRACE is set.
inline bool traces_wanted() { return std::getenv("MSGR_SIM_TRACE") != nullptr; }

inline NodeSpec client_spec(std::string options = {}) {
  return {
      .type = EntityType::mds, .policy = Policy::lossless_client(), .options = std::move(options)};
}

inline NodeSpec server_spec(std::string options = {}) {
  return {.policy = Policy::stateful_server(), .options = std::move(options)};
}

inline Ids send_many(SimNode& node, const ConnectionRef& connection, size_t count,
                     const Letter& letter = {}) {
  Ids ids;
  while (ids.size() < count) {
    ids.push_back(node.send(connection, letter));
  }
  return ids;
}

/// The oracle judges every test, on top of what the test asserts.
class SimTest : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(cluster.finish(), ""); }

  /// A connection that has carried one message, which has been acknowledged.
  ConnectionRef establish(SimNode& from, const SimNode& to) {
    ConnectionRef connection = from.connect(to);
    from.send(connection);
    cluster.settle();
    return connection;
  }

  /// The dialling end of the newest stream.
  SocketEnd& latest_dial() { return *network.dials().back(); }

  Cluster cluster{1, traces_wanted()};
  Simulation& simulation = cluster.simulation;
  Network& network = cluster.network;
};

}  // namespace msgr::sim
