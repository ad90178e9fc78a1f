// Which monitor is tried, and when.

#include "msg/ceph/Hunt.h"

#include <set>

#include "msg/ceph/MonitorHost.h"
#include "test/msgr/auth/Fixtures.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

TEST(MonitorHost, EveryUsualSpellingGivesItsAddressesForMsgr2) {
  const std::vector<std::pair<std::string, Words>> cases = {
      {"[v2:192.0.2.1:3300/0,v1:192.0.2.1:6789/0] [v2:192.0.2.2:40/0,v1:192.0.2.2:41/0]",
       {"v2:192.0.2.1:3300/0", "v2:192.0.2.2:40/0"}},
      {"[v2:192.0.2.1:3300][v2:192.0.2.2:3300]", {"v2:192.0.2.1:3300/0", "v2:192.0.2.2:3300/0"}},
      {" 192.0.2.1, 192.0.2.2:6789;192.0.2.3:40\r",
       {"v2:192.0.2.1:3300/0", "v2:192.0.2.2:3300/0", "v2:192.0.2.3:40/0"}},
      {"v1:192.0.2.1:40 v2:192.0.2.1:6789", {"v2:192.0.2.1:3300/0", "v2:192.0.2.1:6789/0"}},
      {"2001:db8::1 [2001:db8::2] [2001:db8::3]:40 [v2:[2001:db8::4]:40, v1:[2001:db8::4]:41]",
       {"v2:[2001:db8::1]:3300/0", "v2:[2001:db8::2]:3300/0", "v2:[2001:db8::3]:40/0",
        "v2:[2001:db8::4]:40/0"}},
      {"mon-a.example,b:6789 [v2:c:40/0,v1:c:41/0]", {"mon-a.example:3300", "b:3300", "c:40"}}};
  for (const auto& [text, expected] : cases) {
    const Result<Words> found = monitors_to_dial(text);
    EXPECT_EQ(found ? *found : Words{found.error().message()}, expected) << text;
  }
}

TEST(MonitorHost, WhatIsNoAddressIsNamed) {
  for (const std::string bad :
       {"192.0.2.300", "host:70000", "a$b", "[v2:192.0.2.1:1", "host:1:2"}) {
    EXPECT_TRUE(
        mentions(monitors_to_dial("192.0.2.1 " + bad).error().message(), "mon_host has '" + bad));
  }
  EXPECT_TRUE(mentions(monitors_to_dial("[]").error().message(), "mon_host"));
}

Words round_of(ceph::Hunt& hunt, std::string_view lost = {}) {
  hunt.begin_round(lost);
  Words order;
  while (std::optional<std::string> monitor = hunt.next()) {
    order.push_back(*std::move(monitor));
  }
  return order;
}

TEST(Hunt, ClientsSpreadOutAndTryTheLostMonitorLast) {
  std::set<std::string> firsts;
  for (uint64_t seed = 0; seed < 32; ++seed) {
    ceph::Hunt hunt({"a", "b", "c", "a"}, {}, seed);
    const Words order = round_of(hunt, "b");
    ASSERT_EQ(order.size(), 3U);
    EXPECT_EQ(order.back(), "b");
    firsts.insert(order.front());
  }
  EXPECT_EQ(firsts, (std::set<std::string>{"a", "c"}));
}

TEST(Hunt, TheMapsMonitorsComeBeforeThoseOfTheOption) {
  ceph::Hunt hunt({"name:3300"}, {}, 1);
  hunt.learn(*parse_address_list("[v2:192.0.2.1:3300,v1:192.0.2.1:6789]"));
  EXPECT_EQ(round_of(hunt), (Words{"v2:192.0.2.1:3300/0", "name:3300"}));
}

TEST(Hunt, PatienceGrowsOnlyWithTimeoutsAndPausesStayBounded) {
  ceph::Hunt hunt({"a"}, {3s, 1s, 4s}, 1);
  for (const auto& [code, patience, pause] : {std::tuple(Errc::refused, 3s, 1s),
                                              {Errc::timed_out, 6s, 2s},
                                              {Errc::timed_out, 12s, 4s},
                                              {Errc::timed_out, 24s, 4s},
                                              {Errc::timed_out, 24s, 4s}}) {
    hunt.begin_round();
    hunt.on_failure("a", {code, "no"});
    const Duration taken = hunt.back_off();
    EXPECT_TRUE(taken <= pause && taken >= Duration(pause) * 3 / 4);
    EXPECT_EQ(hunt.patience(), patience);
  }
  hunt.on_success();
  EXPECT_EQ(hunt.patience(), 3s);
  EXPECT_LE(hunt.back_off(), 1s);
}

}  // namespace
}  // namespace msgr::test
