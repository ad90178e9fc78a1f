// Cards that give fewer inline bytes than are asked for, each in its own way.
#include "test/msgr/rdma_faults/RdmaTest.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using RdmaInline = RdmaTest;

// Returns whether a message of `data_bytes` went inline, having sent every size around the limit.
bool sends_inline(const char* card, size_t data_bytes) {
  standin::set_devices({standin::card_profile(card)});
  Pair pair(lossy_server(), lossy_client());
  for (size_t bytes = 0; bytes < 240; bytes += 4) {
    send(pair.dialled, numbered(bytes, bytes, kFastEcho));
    pair.client.receive_range(bytes, bytes + 1, bytes);
  }
  const standin::Counters before = standin::counters();
  send(pair.dialled, numbered(0, data_bytes, kFast));
  pair.server.receive_range(0, 1, data_bytes);
  const standin::Counters after = standin::counters();
  return after.inline_requests - before.inline_requests ==
         after.work_requests - before.work_requests;
}

TEST_F(RdmaInline, ARefusalThatLeavesErrnoAloneLeadsToASmallerSize) {
  EXPECT_FALSE(sends_inline("bnxt_re", 100));
}

TEST_F(RdmaInline, NoMoreIsSentThanWasGranted) { EXPECT_FALSE(sends_inline("hns", 40)); }

TEST_F(RdmaInline, OlderHnsIsGivenTheRoomForWhatItGrants) {
  EXPECT_TRUE(sends_inline("hns_hip09", 40));
}

}  // namespace
}  // namespace msgr::test
