// The parts of the bulk path that do no I/O.

#include <deque>

#include "msg/async/Registration.h"
#include "msg/async/rdma/bulk/PathWindow.h"
#include "msg/async/rdma/bulk/ReadAhead.h"
#include "msg/async/rdma/bulk/StepPlanner.h"
#include "test/msgr/rdma/Rig.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;
using rdma::PiecesStep;

/// A path with a bottleneck, and a sender that always has more.
struct ModelPath {
  static constexpr size_t kStepBytes = 64_KiB;

  /// Returns the bytes confirmed in the last second.
  uint64_t run(Duration time) {
    uint64_t last_second_bytes = 0;
    for (const TimePoint end = now + time; now < end; arrivals.pop_front()) {
      while (window.unconfirmed_bytes() < window.bytes(256_KiB) && !window.must_drain()) {
        window.on_announced(steps++, kStepBytes, now);
        free_at = std::max(free_at, now) + Duration(1s) * int64_t{kStepBytes} / bytes_per_second;
        arrivals.push_back(free_at + round_trip);
      }
      now = std::max(now, arrivals.front());
      window.on_confirmed(++confirmed, now);
      last_second_bytes += now > end - 1s ? kStepBytes : 0;
      for (; next_tick < now; next_tick += 1s) {
        window.tick();
      }
    }
    return last_second_bytes;
  }

  int64_t bytes_per_second;
  Duration round_trip;
  rdma::PathWindow window{16_MiB};
  TimePoint now{}, free_at{}, next_tick{};
  uint64_t steps = 0, confirmed = 0;
  std::deque<TimePoint> arrivals{};
};

TEST(PathWindow, GrowsUntilALongPathIsFull) {
  ModelPath path{200_MiB, 25ms};
  EXPECT_GT(path.run(2s), 195_MiB);
  EXPECT_EQ(path.window.bytes(0), 16_MiB);
}

TEST(PathWindow, StaysSmallOnASlowPathHoweverLongItIsFull) {
  ModelPath path{10_MiB, 1ms};
  EXPECT_GT(path.run(45s), 9_MiB);
  EXPECT_LT(path.window.bytes(0), 400_KiB);
}

TEST(PathWindow, FollowsAPathThatBecomesLongerAndOneThatBecomesSlower) {
  ModelPath path{100_MiB, 100us};
  path.run(1s);
  path.round_trip = 20ms;
  EXPECT_GT(path.run(15s), 95_MiB);
  path.bytes_per_second = 2_MiB;
  path.run(25s);
  EXPECT_LT(path.window.bytes(0), 1_MiB);
}

TEST(ReadAhead, EachConnectionLeavesAsMuchAsItTakesAndGivesAllBack) {
  std::atomic<size_t> total = 0;
  {
    std::deque<rdma::ReadAhead> connections;
    for (size_t share = 32_MiB; share >= 1_MiB; share /= 2) {
      rdma::ReadAhead& greedy = connections.emplace_back(total, 128_MiB);
      greedy.set_limit(UINT64_MAX);
      size_t taken = 0;
      for (; greedy.allows(1_MiB); taken += 1_MiB) {
        greedy.take(1_MiB);
      }
      EXPECT_EQ(taken, share);
    }
  }
  EXPECT_EQ(total, 0);
}

TEST(ReadAhead, GreedyConnectionsLeaveTheLeastShareForMany) {
  std::atomic<size_t> total = 0;
  std::deque<rdma::ReadAhead> connections;
  while (connections.size() < 128) {
    rdma::ReadAhead& greedy = connections.emplace_back(total, 128_MiB);
    greedy.set_limit(16_MiB);
    ASSERT_TRUE(greedy.allows(rdma::ReadAhead::kLeastBytes)) << connections.size();
    while (greedy.allows(64_KiB)) {
      greedy.take(64_KiB);
    }
  }
  EXPECT_LE(total, 128_MiB);
}

class Planning : public testing::Test {
 protected:
  static Buffer registered(size_t size) { return Registration::attach(pattern(size, 1)); }

  /// The entries of the next step, such as `b40 s100 p100`, with `*` for a piece that is staged.
  std::string plan(size_t budget_bytes = SIZE_MAX) {
    if (const size_t plain = planner.plain_bytes(bytes.size(), busy); plain > 0) {
      bytes.drop_front(plain);
      planner.on_plain_sent(plain);
      return "plain " + std::to_string(plain);
    }
    boost::container::deque<rdma::BulkPiece> pieces;
    std::string text;
    for (const auto [kind, size] : planner.plan(bytes, budget_bytes, pieces).entries) {
      text += (text.empty() ? "" : " ") + ("bsp"[static_cast<int>(kind)] + std::to_string(size));
      if (kind == PiecesStep::Entry::Kind::piece) {
        text += pieces.front().region == nullptr ? "*" : "";
        pieces.pop_front();
      }
    }
    return text;
  }

  void add_frame(const BufferList& section) {
    planner.mark_section(added_bytes + 40, section.size());
    bytes.append(pattern(40, 2));
    bytes.append(section);
    added_bytes += 40 + section.size();
  }

  ibv_mr region{};
  rdma::StepPlanner planner{{.threshold_bytes = 64_KiB, .body_bytes = 4_KiB, .piece_bytes = 1_MiB},
                            [this](const Buffer&) { return &region; }};
  BufferList bytes;
  uint64_t added_bytes = 0;
  bool busy = false;
};

TEST_F(Planning, ALoneSmallSectionGoesPlainUnlessItWouldQueueBehindBulkData) {
  add_frame(registered(20000));
  EXPECT_EQ(plan(), "plain 20040");
  busy = true;
  add_frame(registered(20000));
  EXPECT_EQ(plan(), "b40 s20000 p20000");
}

TEST_F(Planning, SmallSectionsAreBulkDataWhenEnoughIsWaiting) {
  add_frame(registered(40000));
  add_frame(pattern(70000, 3));
  EXPECT_EQ(plan(), "b40 s40000 p40000 b40 s70000 p65536* p4464*");
}

TEST_F(Planning, ASectionSpansStepsAndIsAnnouncedOnce) {
  add_frame(registered(2_MiB + 100));
  EXPECT_EQ(plan(1), "b40 s2097252 p1048576");
  EXPECT_EQ(plan(1), "p1048576");
  EXPECT_EQ(plan(1), "b100");
}

TEST_F(Planning, SmallBuffersAreStagedTogetherAndLongRunsOfThemGoFirstByThemselves) {
  for (int buffer = 0; buffer < 20; ++buffer) {
    bytes.append(registered(4000));
  }
  EXPECT_EQ(plan(), "p65536* p14464*");
  bytes = pattern(9000, 1);
  added_bytes = 89000;
  add_frame(registered(100000));
  EXPECT_EQ(plan(), "plain 9040");
  EXPECT_EQ(plan(), "s100000 p100000");
}

}  // namespace
}  // namespace msgr::test
