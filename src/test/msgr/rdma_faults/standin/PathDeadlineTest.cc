#include <gtest/gtest.h>

#include "msg/async/rdma/queues/PathDeadline.h"

namespace msgr::rdma {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr uint8_t kDefaultAckTimeout = 17;
constexpr uint64_t kMebibyte = uint64_t{1} << 20U;

// How long a request of this size may go without a completion.
Duration patience(uint8_t ack_timeout, uint64_t bytes) {
  PathDeadline deadline(ack_timeout);
  deadline.restart(5);
  Duration waited{};
  for (int checks = 0; checks < 10000 && !deadline.has_passed(bytes); ++checks) {
    waited = deadline.check(5);
  }
  return waited;
}

TEST(PathDeadline, LeavesTheDeviceTwiceTheTimeOfItsRetries) {
  EXPECT_GT(patience(kDefaultAckTimeout, 0), milliseconds(7500));
  EXPECT_LT(patience(kDefaultAckTimeout, 0), milliseconds(7600));
  EXPECT_EQ(patience(kDefaultAckTimeout + 1, 0), 2 * patience(kDefaultAckTimeout, 0));
  EXPECT_EQ(patience(1, 0), milliseconds(400));
  EXPECT_GT(patience(31, 0), std::chrono::hours(34));
}

TEST(PathDeadline, GivesALargeRequestTheTimeThatASlowLinkNeeds) {
  EXPECT_GE(patience(1, kMebibyte), seconds(8));
  EXPECT_LT(patience(1, kMebibyte), seconds(9));
}

TEST(PathDeadline, NeverPassesWhileRequestsComplete) {
  PathDeadline deadline(kDefaultAckTimeout);
  deadline.restart(0);
  for (uint64_t check = 0; check < 1000; ++check) {
    deadline.check(check / 7);
    ASSERT_FALSE(deadline.has_passed(0)) << check;
  }
}

TEST(PathDeadline, BeginsAgainWithANewRequest) {
  PathDeadline deadline(kDefaultAckTimeout);
  for (int check = 0; check < 8; ++check) {
    deadline.check(0);
  }
  ASSERT_TRUE(deadline.has_passed(0));
  deadline.restart(0);
  EXPECT_FALSE(deadline.has_passed(0));
}

}  // namespace
}  // namespace msgr::rdma
