#include <gtest/gtest.h>

#include "msg/async/select/PathHistory.h"
#include "test/msgr/support/Environment.h"

namespace msgr::selection {
namespace {

using std::chrono::seconds;

class PathHistoryWait : public testing::Test {
 protected:
  /// How long the peer is avoided. Then it moves the clock there.
  int64_t wait_out_seconds() {
    const TimePoint until = paths.detour(peer, now).value().until;
    EXPECT_FALSE(paths.detour(peer, until));
    return (until - std::exchange(now, until)) / seconds(1);
  }

  PathHistory paths{seconds(1), Logger([](LogLevel, std::string_view) {}), "using TCP"};
  const SocketAddress peer = test::test_ip().with_port(1);
  const Error dead{Errc::unreachable, "dead"};
  TimePoint now{seconds(10'000)};
};

TEST_F(PathHistoryWait, FailedAttemptsBackOffToALimit) {
  for (const int expected : {1, 2, 4, 8, 8}) {
    paths.set_up_failed(peer, dead, now);
    EXPECT_EQ(wait_out_seconds(), expected);
  }
}

TEST_F(PathHistoryWait, APathThatKeepsDyingIsAvoidedForLongerUntilItHasBeenStable) {
  for (const int expected : {2, 4, 8, 16}) {
    paths.set_up_worked(peer);
    paths.path_died(peer, dead, now);
    paths.path_died(peer, dead, now);
    EXPECT_EQ(wait_out_seconds(), expected);
  }
  now += seconds(601);
  paths.path_died(peer, dead, now);
  EXPECT_EQ(wait_out_seconds(), 2);
}

TEST_F(PathHistoryWait, APeerThatDoesNotKnowTheHelloIsLeftAloneForLong) {
  paths.set_up_failed(peer, {Errc::stack_mismatch, "only TCP"}, now);
  EXPECT_FALSE(paths.detour(peer.with_port(2), now));
  EXPECT_EQ(wait_out_seconds(), 300);
}

}  // namespace
}  // namespace msgr::selection
