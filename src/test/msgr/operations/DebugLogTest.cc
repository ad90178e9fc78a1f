#include <regex>

#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

testing::AssertionResult tells_in_order(const std::string& log,
                                        const std::vector<std::string_view>& steps) {
  size_t from = 0;
  for (const std::string_view step : steps) {
    from = log.find(step, from);
    if (from == std::string::npos) {
      return testing::AssertionFailure() << "no '" << step << "' at its place in\n" << log;
    }
  }
  return testing::AssertionSuccess();
}

TEST(DebugLog, TellsTheStoryOfASessionAtBothEnds) {
  Pair pair = lossless_pair("ms_log_level=debug");
  pair.client.round_trip(pair.dialled);
  pair.server.cable().cut();
  pair.client.await(Event::connect, 2);
  pair.client.stop();
  await_state(pair.accepted, ConnectionState::standby);
  EXPECT_TRUE(tells_in_order(
      pair.client.log(),
      {"dialling v2:", "open over posix", "received the banner", "received HELLO",
       "received AUTH_DONE", "has proved no name; crc mode", "asking for a new session",
       "received SERVER_IDENT", "ready, on a socket that we dialled",
       "dialling v2:", "asking to resume", "received RECONNECT_OK", "closed: "}));
  EXPECT_TRUE(tells_in_order(
      pair.server.log(),
      {"open over posix", "received AUTH_REQUEST", "received CLIENT_IDENT",
       "ready, on a socket that the peer dialled", "received RECONNECT", "in standby"}));
}

TEST(DebugLog, IsTurnedOnAndOffWhileRunningAndShowsMessagesOnRequest) {
  Pair pair;
  const auto logged_by_a_round_trip = [&] {
    const size_t before = pair.client.log().size();
    pair.client.round_trip(pair.dialled);
    return pair.client.log().substr(before);
  };
  must(pair.client->set_option("ms_log_messages", "true"));
  EXPECT_EQ(logged_by_a_round_trip(), "");
  must(pair.client->set_option("ms_log_level", "debug"));
  EXPECT_TRUE(
      tells_in_order(logged_by_a_round_trip(), {"sending type 0x7102", "received type 0x7100"}));
  must(pair.client->set_option("ms_log_messages", "false"));
  EXPECT_EQ(logged_by_a_round_trip(), "");
}

TEST(DebugLog, OfAPingSaysWhyAStackWasPassedOverAndShowsNoSecret) {
  const TempFolder folder;
  const std::string keyring = folder.path("keyring");
  for (const char* name : {"osd.0", "client.admin"}) {
    ASSERT_EQ(run(bare_command({"keygen", name, "--keyring", keyring})).status, 0);
  }
  const Server server({"--keyring", keyring});
  const Finished ping = run(client_command(
      "ping", server.address,
      {"--count", "1", "--keyring", keyring, "--ms_type=async+auto",
       "--ms_async_auto_stacks=shm,posix", "--ms_log_level=debug", "--ms_log_messages=true"}));
  EXPECT_TRUE(tells_in_order(ping.err, {"with async+auto", "open over posix; not shm: ",
                                        "has proved the name osd.0; secure mode", "sending type"}));
  // A key, or anything derived from one, would be a long run of base64 or hex, or else escaped.
  EXPECT_FALSE(std::regex_search(ping.err, std::regex(R"([A-Za-z0-9+/]{20}|\\x)"))) << ping.err;
}

}  // namespace
}  // namespace msgr::test
