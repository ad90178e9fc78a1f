#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "msg/async/rdma/wire/FlowControl.h"

namespace msgr::rdma {
namespace {

/// One end of a connection, which takes its turns in any order.
struct ModelEnd {
  void receive() {
    const Header header = inbox.front();
    inbox.pop_front();
    ASSERT_TRUE(flow.accept(header));
    flow.reposted();
    unread += header.is_step() ? 1 : 0;
  }

  void read() {
    --unread;
    flow.finish_step();
  }

  bool send_step(ModelEnd& peer) {
    if (unsent == 0 || !flow.may_send_step()) {
      return false;
    }
    --unsent;
    post(peer, Header::Kind::bytes);
    return true;
  }

  bool send_feedback(ModelEnd& peer) {
    if (!flow.feedback_due()) {
      return false;
    }
    post(peer, Header::Kind::feedback);
    return true;
  }

  void post(ModelEnd& peer, Header::Kind kind) {
    peer.inbox.push_back(flow.stamp(kind));
    EXPECT_LE(peer.inbox.size(), peer.flow.window()) << "a message found no buffer";
  }

  /// Does all that it can, and returns whether that was anything.
  bool run(ModelEnd& peer) {
    bool worked = !inbox.empty() || (unread > 0 && !stalled);
    while (!inbox.empty()) {
      receive();
    }
    while (unread > 0 && !stalled) {
      read();
    }
    worked = send_feedback(peer) || worked;
    return send_step(peer) || worked;
  }

  void act_at_random(ModelEnd& peer, std::mt19937& random) {
    const unsigned action = random() % 32;
    if (action < 9 && !inbox.empty()) {
      receive();
    } else if (action < 15 && unread > 0 && !stalled) {
      read();
    } else if (action < 22) {
      send_step(peer);
    } else if (action < 27) {
      send_feedback(peer);
    } else if (action == 27) {
      flow.widen(random() % (kMaxWindow - flow.window() + 1));
    } else if (action < 30) {
      flow.narrow_to(kBaseCredits);
    } else if (action == 30) {
      flow.raise(Header::recall);
      flow.hurry();
    } else {
      flow.solicit(random() % 4);
    }
  }

  FlowControl flow;
  std::deque<Header> inbox;
  unsigned unsent = 200;
  unsigned unread = 0;
  bool stalled = false;
};

TEST(RdmaFlowControl, NoScheduleOverrunsDeadlocksOrChattersForEver) {
  for (unsigned seed = 0; seed < 600 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    ModelEnd one;
    ModelEnd other;
    one.stalled = seed % 2 == 0;
    for (unsigned turn = random() % 600; turn > 0; --turn) {
      random() % 2 == 0 ? one.act_at_random(other, random) : other.act_at_random(one, random);
    }
    const auto run_until_quiet = [&] {
      int rounds = 0;
      for (bool worked = true; worked; ++rounds) {
        ASSERT_LT(rounds, 2000) << "feedback never ends";
        worked = one.run(other);
        worked = other.run(one) || worked;
      }
    };
    run_until_quiet();
    EXPECT_EQ(one.unsent, 0) << "a stalled reader held up the other direction";
    EXPECT_LE(one.unread, kMaxOpenSteps);
    one.stalled = false;
    run_until_quiet();
    EXPECT_EQ(other.unsent, 0);
  }
}

TEST(RdmaFlowControl, RequestsAndRepliesNeedNoFeedback) {
  ModelEnd client;
  ModelEnd server;
  for (int trip = 0; trip < 100; ++trip) {
    for (auto [from, to] : {std::pair(&client, &server), std::pair(&server, &client)}) {
      ASSERT_TRUE(from->send_step(*to));
      ASSERT_FALSE(from->flow.feedback_due());
      to->receive();
      to->read();
      ASSERT_FALSE(to->flow.feedback_due());
    }
  }
}

TEST(RdmaFlowControl, APeerThatBreaksTheRulesIsCaught) {
  EXPECT_FALSE(FlowControl().accept({.surrendered = 1}));
  EXPECT_FALSE(FlowControl().accept({.granted = 255}));
  EXPECT_FALSE(FlowControl().accept({.finished = 1}));

  FlowControl overrun;
  for (unsigned credit = 0; credit < kBaseCredits; ++credit) {
    ASSERT_TRUE(overrun.accept({}));
  }
  EXPECT_FALSE(overrun.accept({}));

  FlowControl unread;
  for (unsigned step = 0; step < kMaxOpenSteps; ++step) {
    ASSERT_TRUE(unread.accept({.kind = Header::Kind::bytes, .granted = 1}));
    unread.reposted();
    unread.stamp(Header::Kind::feedback);
  }
  EXPECT_FALSE(unread.accept({.kind = Header::Kind::bytes}));
}

}  // namespace
}  // namespace msgr::rdma
