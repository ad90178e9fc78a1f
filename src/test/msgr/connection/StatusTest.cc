#include "msg/async/connection/Status.h"

#include <gtest/gtest.h>

namespace msgr {
namespace {

class StatusTest : public testing::Test {
 protected:
  std::vector<std::string> lines;
  Logger log{[this](LogLevel, std::string_view line) { lines.emplace_back(line); }, LogLevel::info};
  WorkerSlot slot;
  Status status{7, {}, slot, log};
};

TEST_F(StatusTest, ClosingIsForGoodAndKeepsItsFirstReason) {
  status.set_state(ConnectionState::ready);
  status.note_fault({Errc::timed_out, "fault"});
  EXPECT_EQ(status.last_error().message(), "fault");
  EXPECT_FALSE(status.refusing_sends);

  status.set_closed({Errc::closed, "first"});
  status.set_state(ConnectionState::standby);
  status.set_closed({Errc::closed, "second"});
  status.note_fault({Errc::timed_out, "late"});
  EXPECT_EQ(status.state(), ConnectionState::closed);
  EXPECT_EQ(status.last_error().message(), "first");
  EXPECT_TRUE(status.refusing_sends);
  EXPECT_EQ(status.stats().counters.faults, 2U);
}

TEST_F(StatusTest, EachWorkerKeepsTheCountsOfItsOwnTime) {
  WorkerSlot next;
  status.count(&Counters::bytes_sent, 3);
  status.set_slot(next);
  status.count(&Counters::bytes_sent, 4);
  Counters before;
  Counters after;
  slot.counters.add_to(before);
  next.counters.add_to(after);
  EXPECT_EQ(before.bytes_sent, 3U);
  EXPECT_EQ(after.bytes_sent, 4U);
  EXPECT_EQ(status.stats().counters.bytes_sent, 7U);
}

TEST_F(StatusTest, TasksAfterTheLastEventSeeTheUserStateAndMayAddMore) {
  auto state = std::make_shared<int>();
  status.set_user_state(state);
  status.set_closed({Errc::closed, "closed"});
  bool second_saw_state = false;
  Task first = [&] {
    Task second = [&] { second_saw_state = status.user_state() == state; };
    EXPECT_TRUE(status.run_after_last_event(second));
  };
  ASSERT_TRUE(status.run_after_last_event(first));
  status.end_last_event();
  EXPECT_TRUE(second_saw_state);

  status.set_user_state(state);
  EXPECT_EQ(state.use_count(), 1);
  Task late = [] {};
  EXPECT_FALSE(status.run_after_last_event(late));
  EXPECT_TRUE(late);
}

TEST_F(StatusTest, ALogLineNamesThePeer) {
  ConnectionInfo info;
  info.peer_name = {EntityType::osd, 3};
  status.set_info(info);
  status.log(LogLevel::debug, "unwanted");
  status.log(LogLevel::info, "hello");
  ASSERT_EQ(lines.size(), 1U);
  EXPECT_TRUE(lines[0].starts_with("osd.3 at ") && lines[0].ends_with(": hello")) << lines[0];
}

}  // namespace
}  // namespace msgr
