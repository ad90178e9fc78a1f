#include <gtest/gtest.h>

#include "msg/async/protocol/Liveness.h"

namespace msgr::protocol {
namespace {

using namespace std::chrono_literals;

TimePoint at(Duration since_start) { return TimePoint(1h + since_start); }

bool names(const Liveness::Verdict& verdict, std::string_view option) {
  return verdict.timeout.message().find(option) != std::string::npos;
}

TEST(Liveness, BytesPutOffSilenceButOnlyActivityPutsOffIdleness) {
  Liveness liveness({.silence = 10s, .idle = 15s}, at(0s));
  liveness.on_bytes(at(8s));
  EXPECT_FALSE(liveness.check(at(10s), false).timeout);
  EXPECT_EQ(liveness.next_check(), at(15s));
  EXPECT_TRUE(names(Liveness(liveness).check(at(15s), false), "ms_connection_idle_timeout"));
  liveness.on_activity(at(14s));
  EXPECT_EQ(liveness.next_check(), at(18s));
  EXPECT_TRUE(names(liveness.check(at(18s), false), "ms_heartbeat_timeout"));
}

TEST(Liveness, HoldingBackStopsTheClocksButNotOurHeartbeats) {
  Liveness liveness({.silence = 10s, .idle = 10s}, at(0s));
  liveness.send_heartbeats_every(2s);
  for (Duration now = 2s; now <= 30s; now += 2s) {
    ASSERT_EQ(liveness.next_check(), at(now));
    const Liveness::Verdict verdict = liveness.check(at(now), true);
    ASSERT_FALSE(verdict.timeout);
    ASSERT_TRUE(verdict.send_heartbeat);
  }
}

TEST(Liveness, OurOwnStandstillIsNotBlamedOnThePeerButOnlyOnce) {
  Liveness liveness({.silence = 10s}, at(0s));
  EXPECT_FALSE(liveness.check(at(100s), false).timeout);
  EXPECT_TRUE(liveness.check(at(200s), false).timeout);
}

TEST(Liveness, WhileOthersWaitAMessageMustAdvanceByAMegabyteInEachPeriod) {
  const Demand wanted{.awaited = true, .holders = 1};
  Liveness liveness({.stall = 10s}, at(0s));
  EXPECT_EQ(liveness.next_check(), TimePoint::max());
  liveness.on_partial_message(at(0s), 0);
  liveness.on_partial_message(at(9s), 1U << 20U);
  liveness.on_partial_message(at(18s), (2U << 20U) - 1);
  EXPECT_TRUE(names(liveness.check(at(19s), false, wanted), "ms_receive_stall_timeout"));
  liveness.on_message_end();
  EXPECT_FALSE(liveness.check(at(19s), false, wanted).timeout);
}

TEST(Liveness, AWantedMessageThatWillSoonBeWholeIsLeftToFinish) {
  for (const uint64_t size : {1'600'000, 1'600'001}) {
    Liveness liveness({.stall = 10s}, at(0s));
    liveness.on_partial_message(at(0s), 0);
    liveness.on_partial_message(at(9s), 100'000);
    const Demand wanted{.awaited = true, .holders = 1, .own_bytes = size};
    EXPECT_EQ(static_cast<bool>(liveness.check(at(10s), false, wanted).timeout), size > 1'600'000);
  }
}

TEST(Liveness, WhileNobodyWaitsAnyProgressIsEnough) {
  Liveness liveness({.stall = 10s}, at(0s));
  liveness.on_partial_message(at(0s), 0);
  for (uint64_t period = 1; period <= 5; ++period) {
    liveness.on_partial_message(at(period * 10s - 1s), period);
    ASSERT_FALSE(liveness.check(at(period * 10s), false).timeout);
  }
  EXPECT_TRUE(names(liveness.check(at(60s), false), "ms_receive_stall_timeout"));
}

TEST(Liveness, SlowPeersThatShareALinkAreCutOnlyIfTheLineBehindThemStandsStill) {
  Liveness liveness({.stall = 10s}, at(0s));
  liveness.on_partial_message(at(0s), 0);
  for (uint64_t period = 1; period <= 5; ++period) {
    liveness.on_partial_message(at(period * 10s - 1s), period * 20'000);
    const Demand demand{.awaited = true, .holders = 100, .turns = std::min<uint64_t>(period, 4)};
    ASSERT_EQ(static_cast<bool>(liveness.check(at(period * 10s), false, demand).timeout),
              period == 5);
  }
}

}  // namespace
}  // namespace msgr::protocol
