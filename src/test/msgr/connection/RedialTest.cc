#include "msg/async/protocol/Redial.h"

#include <gtest/gtest.h>

#include <random>

namespace msgr::protocol {
namespace {

using namespace std::chrono_literals;

class RedialTest : public testing::Test {
 protected:
  using Action = Redial::Action;

  Action fault(Recovery recovery, uint64_t random = 0) {
    return redial.on_fault(recovery, false, now, random);
  }
  Duration wait() const { return redial.timer() - now; }
  Action expire() {
    now = redial.timer();
    return redial.on_timer(now);
  }

  Redial redial{
      {.initial_backoff = 1s, .max_backoff = 5s, .handshake_timeout = 10s, .standby_timeout = 25s}};
  TimePoint now{100s};
};

TEST_F(RedialTest, ASilentHandshakeIsAbandoned) {
  EXPECT_EQ(redial.timer(), TimePoint::max());
  EXPECT_EQ(redial.begin(now), Action::dial);
  EXPECT_EQ(wait(), 10s);
  EXPECT_EQ(expire(), Action::abandon_dial);
}

TEST_F(RedialTest, ThePauseDoublesToItsLimitAndAReadySocketResetsIt) {
  redial.begin(now);
  for (const Duration pause : {1s, 2s, 4s, 5s, 5s}) {
    EXPECT_EQ(fault(Recovery::back_off), Action::back_off);
    EXPECT_EQ(wait(), pause);
    EXPECT_EQ(expire(), Action::dial);
    EXPECT_TRUE(redial.has_failed());
  }
  redial.on_ready();
  EXPECT_FALSE(redial.has_failed());
  EXPECT_EQ(redial.timer(), TimePoint::max());
  EXPECT_EQ(fault(Recovery::redial), Action::dial);
  fault(Recovery::back_off);
  EXPECT_EQ(wait(), 1s);
}

TEST_F(RedialTest, JitterShortensAPauseByUpToAQuarter) {
  std::mt19937_64 random(1);
  redial.begin(now);
  Duration shortest = Duration::max();
  for (int i = 0; i < 200; ++i) {
    redial.on_fault(Recovery::back_off, true, now, random());
    EXPECT_LE(wait(), 5s);
    shortest = std::min(shortest, wait());
    expire();
  }
  EXPECT_GE(shortest, 3750ms);
  EXPECT_LT(shortest, 4500ms);
}

TEST_F(RedialTest, TheLoserOfARaceWaitsLongestAndThenOwesADial) {
  redial.begin(now);
  EXPECT_FALSE(redial.dial_owed());
  EXPECT_EQ(redial.on_fault(Recovery::back_off, true, now, 0), Action::back_off);
  EXPECT_EQ(wait(), 5s);
  EXPECT_TRUE(redial.dial_owed());
  redial.on_ready();
  EXPECT_FALSE(redial.dial_owed());
}

TEST_F(RedialTest, APeerThatKeepsHangingUpIsRedialledWithAPause) {
  for (int i = 0; i < 8; ++i) {
    EXPECT_EQ(fault(Recovery::redial), Action::dial);
    redial.on_ready();
  }
  EXPECT_EQ(fault(Recovery::redial), Action::back_off);
  EXPECT_EQ(wait(), 1s);
  redial.on_ready();
  redial.on_useful_socket();
  EXPECT_EQ(fault(Recovery::redial), Action::dial);
}

TEST_F(RedialTest, ADeadlineCutsAPauseShortAndHoldsForEachRound) {
  redial.set_deadline(1500ms, now);
  redial.begin(now);
  redial.on_ready();
  now += 1h;
  const TimePoint lost = now;
  fault(Recovery::redial);
  fault(Recovery::back_off);
  EXPECT_EQ(expire(), Action::dial);
  fault(Recovery::back_off);
  EXPECT_EQ(expire(), Action::give_up);
  EXPECT_EQ(now - lost, 1500ms);
}

TEST_F(RedialTest, ALaterDeadlineOnlyShortensARound) {
  redial.begin(now);
  redial.set_deadline(3s, now);
  redial.set_deadline(Duration::max(), now);
  EXPECT_EQ(wait(), 3s);
  EXPECT_TRUE(redial.dial_owed());
  EXPECT_EQ(expire(), Action::give_up);
}

TEST_F(RedialTest, StandbyIgnoresTheDeadlineAndReviewsItsQueueUntilItEnds) {
  EXPECT_EQ(fault(Recovery::standby), Action::stand_by);
  redial.set_deadline(1s, now);
  EXPECT_EQ(wait(), 25s);
  for (int i = 0; i < 2; ++i) {
    redial.watch_queue(now);
    redial.watch_queue(now + 5s);
    EXPECT_EQ(wait(), 10s);
    EXPECT_EQ(expire(), Action::review_queue);
  }
  redial.watch_queue(now);
  EXPECT_EQ(wait(), 5s);
  EXPECT_EQ(expire(), Action::end_standby);
}

TEST_F(RedialTest, AStandbyWithNoTimeoutLastsUntilThereIsWork) {
  Redial patient({.handshake_timeout = 10s});
  patient.on_fault(Recovery::standby, false, now, 0);
  EXPECT_EQ(patient.timer(), TimePoint::max());
  EXPECT_EQ(patient.begin(now), Action::dial);
}

}  // namespace
}  // namespace msgr::protocol
