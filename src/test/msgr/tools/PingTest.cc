#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

TEST(Ping, ShowsTheStackTheServersTextAndEachRoundTrip) {
  const Server server;
  const Finished ping = run(client_command("ping", server.address, {"--count", "4"}));
  EXPECT_EQ(ping.status, 0) << ping;
  EXPECT_TRUE(contains(ping.out, "stack " + stack_name() + ", lossy, crc mode"));
  EXPECT_TRUE(contains(ping.out, R"(osd.0 says: {"server": "msgr")"));
  EXPECT_TRUE(contains(ping.out, "reply 4: round trip "));
  EXPECT_FALSE(contains(ping.out, "reply 5"));
  EXPECT_EQ(ping.err, "");
}

TEST(Ping, ReachesAServerOfEveryPolicy) {
  for (const std::string policy :
       {"lossy_client", "lossless_client", "lossless_peer", "lossless_peer_reuse",
        "stateless_server", "stateless_registered_server", "stateful_server"}) {
    const Server server({"--policy", policy});
    const Finished ping = run(client_command("ping", server.address));
    EXPECT_EQ(ping.status, 0) << policy << " " << ping;
    const bool lossy = policy.starts_with("lossy") || policy.starts_with("stateless");
    EXPECT_TRUE(contains(ping.out, lossy ? ", lossy," : ", lossless,")) << policy;
  }
}

TEST(Ping, WorksOverIpv6) {
  const Server server({"--bind", test_ip6().to_string()});
  const Finished ping = run(client_command("ping", server.address));
  EXPECT_EQ(ping.status, 0) << ping;
}

TEST(Ping, SaysAtOnceThatNothingListens) {
  const ReservedPort port(test_ip());
  EXPECT_TRUE(failed_with(run(client_command("ping", port.address().to_string())), "refused"));
}

TEST(Ping, GivesUpOnASilentSocket) {
  const ReservedPort port(test_ip());
  port.listen_in_silence();
  EXPECT_TRUE(
      failed_with(run(client_command("ping", port.address().to_string(), {"--timeout", "0.3"})),
                  "timed out: no connection to " + port.address().to_string()));
}

TEST(Ping, GivesUpOnAServerThatDoesNotAnswer) {
  const TestPeer server([](MessagePtr) {});
  EXPECT_TRUE(failed_with(run(client_command("ping", server.address(), {"--timeout", "500ms"})),
                          "timed out"));
}

TEST(Ping, ShowsAPeersTextAsText) {
  const TestPeer server(
      [](MessagePtr ping) { answer_ping(*ping, "a\033[2J\r\nb\xff" + std::string(5000, 'c')); });
  const Finished ping = run(client_command("ping", server.address()));
  EXPECT_TRUE(contains(ping.out, R"(says: a\x1b[2J b\xffccc)"));
  EXPECT_LT(ping.out.size(), 1000U);
}

}  // namespace
}  // namespace msgr::test
