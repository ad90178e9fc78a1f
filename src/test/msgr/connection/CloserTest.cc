#include "msg/async/connection/Closer.h"

#include <gtest/gtest.h>

namespace msgr {
namespace {

Error cut() { return {Errc::connection_lost, "cut"}; }
Error restarted() { return {Errc::peer_restarted, "restarted"}; }

TEST(Closer, APlainCloseGivesItsReasonToThoseWhoWaitInTheirOrder) {
  Closer closer;
  std::string order;
  closer.tell_at_end([&](const Error&) { order += 'a'; });
  closer.tell_at_end([&](const Error&) { order += 'b'; });
  const Closer::LastEvent last = closer.finish(cut());
  EXPECT_EQ(order, "");
  for (const Completion& done : last.completions) {
    done(last.result);
  }
  EXPECT_EQ(order, "ab");
  EXPECT_EQ(last.result.code(), Errc::connection_lost);
  EXPECT_FALSE(last.reports_reset);
}

TEST(Closer, AResetIsReported) {
  Closer closer;
  closer.mark_as_reset();
  EXPECT_TRUE(closer.finish(cut()).reports_reset);
}

TEST(Closer, AnAcknowledgedFlushSucceedsAndIsNotBegunAgain) {
  Closer closer;
  EXPECT_FALSE(closer.is_flushing());
  closer.begin_flush();
  ASSERT_TRUE(closer.is_flushing());
  closer.on_queue_empty(false);
  closer.begin_flush();
  EXPECT_FALSE(closer.is_flushing());
  EXPECT_FALSE(closer.finish(cut()).result);
}

TEST(Closer, ALossyFlushSucceedsOnlyOnceItsProbeIsAnswered) {
  for (const bool answered : {false, true}) {
    Closer closer;
    closer.begin_flush();
    closer.on_queue_empty(true);
    EXPECT_FALSE(closer.is_flushing()) << "it would probe twice";
    if (answered) {
      closer.on_probe_answered();
    }
    EXPECT_EQ(!closer.finish(cut()).result, answered);
  }
}

TEST(Closer, OnlyMessagesLostDuringAFlushFailIt) {
  for (const bool during : {false, true}) {
    Closer closer;
    closer.on_messages_lost(restarted());
    closer.begin_flush();
    if (during) {
      closer.on_messages_lost(restarted());
    }
    closer.on_queue_empty(false);
    EXPECT_EQ(closer.finish(cut()).result.code() == Errc::peer_restarted, during);
  }
}

TEST(CloserDeathTest, AStepOutOfOrderIsABug) {
  Closer closer;
  EXPECT_DEATH(closer.on_probe_answered(), "msgr: bug");
  closer.finish(cut());
  EXPECT_DEATH(closer.tell_at_end([](const Error&) {}), "msgr: bug");
}

}  // namespace
}  // namespace msgr
