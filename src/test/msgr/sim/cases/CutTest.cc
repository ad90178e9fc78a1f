// A link that is cut at each byte in turn.

#include "test/msgr/sim/cases/SimTest.h"

namespace msgr::sim {
namespace {

struct CutCase {
  bool peers;       ///< Two lossless peers, or else a client and a stateful server.
  bool reconnect;   ///< The socket resumes a session, or else begins one.
  bool by_dialler;  ///< Whose bytes are counted.
};

std::string cut_case_name(const ::testing::TestParamInfo<CutCase>& info) {
  return fmt::format("{}_{}_{}", info.param.peers ? "Peers" : "ClientAndServer",
                     info.param.reconnect ? "Reconnect" : "FirstConnect",
                     info.param.by_dialler ? "DiallersBytes" : "AcceptorsBytes");
}

/// Returns how many bytes were written in the direction that is cut.
size_t exchange_across_a_cut(const CutCase& how, std::optional<size_t> offset) {
  Cluster cluster(offset.value_or(0), traces_wanted());
  SimNode& dialler = cluster.add(how.peers ? NodeSpec{} : client_spec());
  SimNode& acceptor = cluster.add(how.peers ? NodeSpec{} : server_spec());
  const Letter request{.wants_reply = true, .middle_bytes = 2, .data_bytes = 5};
  SocketEnd* victim = nullptr;
  const auto doom_next_dial = [&](SocketEnd& end) {
    if (victim == nullptr && end.host() == dialler.host()) {
      victim = how.by_dialler ? &end : &end.peer();
      victim->cut_after(offset.value_or(SIZE_MAX));
    }
  };

  ConnectionRef connection = dialler.connect(acceptor);
  Ids requests;
  if (how.reconnect) {
    requests.push_back(dialler.send(connection, request));
    cluster.settle();
    // Each end is left with a message that it has to replay.
    SocketEnd& first = *cluster.network.dials().front();
    first.peer().lose_after(0);
    requests.push_back(dialler.send(connection, request));
    cluster.simulation.run_for(1ms);
    first.lose_after(0);
    requests.push_back(dialler.send(connection, request));
    cluster.simulation.run_for(1ms);
    first.cut_this_end(1s);
  } else {
    requests = send_many(dialler, connection, 2, request);
  }
  connection.reset();
  cluster.network.on_dial = doom_next_dial;
  cluster.settle();

  EXPECT_EQ(acceptor.seen().messages, requests);
  EXPECT_EQ(dialler.seen().messages.size(), requests.size());
  for (const SimNode* node : {&dialler, &acceptor}) {
    EXPECT_EQ(node->seen().resets.size() + node->seen().remote_resets, 0U);
  }
  const size_t written = victim->bytes_written();
  EXPECT_EQ(victim->open(), !offset || *offset > written);
  EXPECT_EQ(cluster.finish(), "");
  return written;
}

class CutAtEveryByte : public ::testing::TestWithParam<CutCase> {};

TEST_P(CutAtEveryByte, EachMessageArrivesOnceAndInOrderWithNoReset) {
  const size_t length = exchange_across_a_cut(GetParam(), std::nullopt);
  ASSERT_GT(length, 400U);
  for (size_t offset = 0; offset <= length && !HasFailure(); ++offset) {
    SCOPED_TRACE(offset);
    exchange_across_a_cut(GetParam(), offset);
  }
}

INSTANTIATE_TEST_SUITE_P(Sim, CutAtEveryByte,
                         ::testing::Values(CutCase{true, false, true}, CutCase{true, false, false},
                                           CutCase{true, true, true}, CutCase{true, true, false},
                                           CutCase{false, false, true},
                                           CutCase{false, false, false}, CutCase{false, true, true},
                                           CutCase{false, true, false}),
                         cut_case_name);

}  // namespace
}  // namespace msgr::sim
