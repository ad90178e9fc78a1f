// Two peers that dial each other at once.

#include <algorithm>

#include "test/msgr/sim/cases/SimTest.h"

namespace msgr::sim {
namespace {

/// Walks a tree of choices depth first, by running from the root once for each leaf.
class ChoiceTree {
 public:
  size_t choose(size_t options) {
    if (depth_ == path_.size()) {
      path_.push_back({0, options});
    }
    EXPECT_EQ(path_[depth_].options, options) << "the same choices led somewhere else";
    return std::min(path_[depth_++].taken, options - 1);
  }

  /// False when every leaf has been visited.
  bool next_leaf() {
    depth_ = 0;
    while (!path_.empty() && ++path_.back().taken == path_.back().options) {
      path_.pop_back();
    }
    return !path_.empty();
  }

  std::string path() const {
    std::string text;
    for (const Choice& choice : path_) {
      text += std::to_string(choice.taken);
    }
    return text;
  }

 private:
  struct Choice {
    size_t taken;
    size_t options;
  };

  std::vector<Choice> path_;
  size_t depth_ = 0;
};

/// The arrivals that read or change a session. The rest of a handshake concerns its socket alone,
/// so its order against the other socket makes no difference.
bool decides_a_race(const SocketEnd& writer, const WireFrame& frame) {
  if (frame.tag == Tag::message) {
    return writer.dialler() && writer.count(Tag::message) == 0;  // It confirms the session.
  }
  return frame.tag == Tag::dial || frame.tag == Tag::end ||
         (frame.tag == Tag::auth_done) ||  // The dialler answers it with its ident.
         (frame.tag >= Tag::client_ident && frame.tag <= Tag::wait);
}

size_t open_streams(const Network& network) {
  return std::ranges::count_if(network.dials(),
                               [](SocketEnd* end) { return end->open() || end->peer().open(); });
}

/// Lets the held arrivals through one at a time, in the order that `tree` dictates.
void interleave(Cluster& cluster, ChoiceTree& tree) {
  for (;;) {
    cluster.simulation.run_for(2ms);
    std::vector<SocketEnd*> moves;
    for (SocketEnd* dialler : cluster.network.dials()) {
      for (SocketEnd* end : {dialler, &dialler->peer()}) {
        const bool matters = end->peer().open() || end->peer().process() == nullptr;
        if (end->held() && matters) {
          moves.push_back(end);
        }
      }
    }
    if (moves.empty()) {
      return;
    }
    moves[tree.choose(moves.size())]->release();
  }
}

void race_once(ChoiceTree& tree, bool resuming, const Policy& policy) {
  Cluster cluster(1, traces_wanted());
  SimNode& low = cluster.add({.policy = policy});
  SimNode& high = cluster.add({.policy = policy});
  if (resuming) {
    low.send(low.connect(high));
    cluster.settle();
    cluster.network.dials().front()->cut();
    cluster.simulation.run_for(1ms);
  }
  const size_t earlier_dials = cluster.network.dials().size();

  cluster.network.hold = decides_a_race;
  const Ids upward = send_many(low, low.connect(high), 2);
  const Ids downward = send_many(high, high.connect(low), 2);
  interleave(cluster, tree);
  cluster.network.hold = {};
  cluster.settle(1s);

  SCOPED_TRACE("choices " + tree.path());
  EXPECT_EQ(low.seen().messages, downward);
  EXPECT_EQ(high.seen().messages.size(), upward.size() + (resuming ? 1 : 0));
  EXPECT_LE(cluster.network.dials().size() - earlier_dials, 3U);
  EXPECT_LE(open_streams(cluster.network), 1U);
  EXPECT_EQ(low.messenger().connections().size(), 1U);
  EXPECT_EQ(high.messenger().connections().size(), 1U);
  EXPECT_EQ(cluster.finish(), "");
}

void race_in_every_order(bool resuming, const Policy& policy = Policy::lossless_peer()) {
  ChoiceTree tree;
  int leaves = 0;
  do {
    race_once(tree, resuming, policy);
    ++leaves;
  } while (!::testing::Test::HasFailure() && tree.next_leaf());
  EXPECT_GT(leaves, 50);
  ::testing::Test::RecordProperty("interleavings", leaves);
}

TEST(DialRace, EveryInterleavingOfTwoFirstDialsEndsInOneSession) { race_in_every_order(false); }

TEST(DialRace, NoInterleavingOfTwoLossyDialsLosesAMessage) {
  race_in_every_order(false, Policy::lossy_client());
}

TEST(DialRace, EveryInterleavingOfTwoReconnectsEndsInOneSession) { race_in_every_order(true); }

/// The parameter is the host whose dial is hindered. Host 0 has the lower address.
class HinderedDial : public SimTest, public ::testing::WithParamInterface<Host> {
 protected:
  /// Well before any timeout could help.
  void expect_exchange_within_a_second() {
    const ConnectionRef outward = hindered.connect(free);
    const MessageId out = hindered.send(outward);
    simulation.run_for(10ms);
    const MessageId back = free.send(free.connect(hindered));
    cluster.settle(1s);
    EXPECT_EQ(cluster.oracle.outcome_of(out), Outcome::acknowledged);
    EXPECT_EQ(cluster.oracle.outcome_of(back), Outcome::acknowledged);
    EXPECT_EQ(hindered.messenger().connections(), std::vector{outward});
    EXPECT_EQ(free.messenger().connections().size(), 1U);
  }

  SimNode& low = cluster.add();
  SimNode& high = cluster.add();
  SimNode& hindered = cluster[GetParam()];
  SimNode& free = cluster[1 - GetParam()];
};

TEST_P(HinderedDial, OneWayReachabilityIsEnoughForASession) {
  network.block_dials(hindered.host(), free.host());
  expect_exchange_within_a_second();
  EXPECT_EQ(network.dials().size(), 2U);
}

TEST_P(HinderedDial, OneWayReachabilityIsEnoughToResume) {
  establish(hindered, free);
  network.block_dials(hindered.host(), free.host());
  latest_dial().cut();
  expect_exchange_within_a_second();
  EXPECT_EQ(network.count(Tag::reconnect_ok), 1U);
}

TEST_P(HinderedDial, APeerThatAwaitsTheBannerYieldsToTheOthersDial) {
  network.hold = [&](SocketEnd& writer, const WireFrame& frame) {
    return frame.tag == Tag::banner && !writer.dialler() && writer.host() == free.host();
  };
  expect_exchange_within_a_second();
  EXPECT_EQ(network.count(Tag::wait), 0U);
  EXPECT_FALSE(network.dials().front()->open());
}

TEST_P(HinderedDial, AServerThatFailsBeforeItsIdentArrivesLosesNothing) {
  network.hold = [&](SocketEnd& writer, const WireFrame& frame) {
    if (frame.tag == Tag::server_ident && network.dials().size() == 1) {
      writer.cut();
    }
    return false;
  };
  expect_exchange_within_a_second();
  EXPECT_GE(network.count(Tag::server_ident), 2U);
}

INSTANTIATE_TEST_SUITE_P(Sim, HinderedDial, ::testing::Values(Host{0}, Host{1}));

}  // namespace
}  // namespace msgr::sim
