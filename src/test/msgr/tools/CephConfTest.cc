// The command with files and values as Ceph's users write them. Every search for a keyring ends in
// the test's own folder.

#include <fmt/core.h>

#include "msg/auth/Keyring.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

class CephConf : public testing::Test {
 protected:
  /// The arguments for a file with these lines.
  Words conf(const std::string& lines) const {
    return {"-c", folder_.write("ceph.conf",
                                fmt::format("[global]\n{1}\n[osd]\n\tosd data = {0}\n[client]\n"
                                            "\tauth keyring search = {0}/absent,{0}/keyring\n",
                                            folder_.path(), lines))};
  }

  void make_keys() const { ASSERT_FALSE(add_key(folder_.path("keyring"), "client.admin")); }

  TempFolder folder_;
};

TEST_F(CephConf, AFileThatAsksForKeysFindsThemAndKeepsStrangersOut) {
  make_keys();
  for (const char* lines :
       {"auth supported = cephx", "ms service mode = secure\nms client mode = secure"}) {
    const Server server(conf(lines));
    const Finished member = run(client_command("ping", server.address, conf(lines)));
    EXPECT_TRUE(contains(member.out, "secure mode")) << member;
    EXPECT_TRUE(failed_with(run(client_command("ping", server.address)), "key"));
  }
}

TEST_F(CephConf, AFileThatAsksForNoKeysUsesNone) {
  make_keys();
  const Server server;
  const Finished ping =
      run(client_command("ping", server.address, conf("auth cluster required = cephx")));
  EXPECT_TRUE(contains(ping.out, "crc mode")) << ping;
}

TEST_F(CephConf, WithNoKeyringConfigWarnsAndPingSaysWhereItLooked) {
  const Server server;
  const Words arguments = conf("auth_client_required = cephx");
  const Finished shown = run(command("config", arguments));
  EXPECT_EQ(shown.status, 0) << shown;
  EXPECT_TRUE(contains(shown.out, "ceph.conf:2"));
  EXPECT_TRUE(contains(shown.err, folder_.path("absent")));
  EXPECT_TRUE(failed_with(run(command("config", arguments + Words{"--ms_type=async+carrier"})),
                          "async+posix"));
  EXPECT_TRUE(
      failed_with(run(client_command("ping", server.address, arguments)), folder_.path("absent")));

  const Finished either =
      run(client_command("ping", server.address, conf("auth_client_required = cephx, none")));
  EXPECT_EQ(either.status, 0) << either;
  EXPECT_TRUE(contains(either.err, "leaves only the method none"));
}

TEST_F(CephConf, KeygenAddsToTheKeyringOfAListThatIsRead) {
  const std::string list = folder_.path("first") + ", " + folder_.path("keyring");
  make_keys();
  EXPECT_EQ(run(bare_command({"keygen", "osd.1", "--keyring", list})).status, 0);
  EXPECT_EQ(*key_names(folder_.path("keyring")), (Words{"client.admin", "osd.1"}));
}

TEST_F(CephConf, PingTriesEachMonitorInTurn) {
  const Server server;
  const ReservedPort closed(test_ip());
  const std::string dead = closed.address().socket.to_string();
  const std::string live = Address::parse(server.address)->socket.to_string();
  for (const char* form :
       {"[v2:{0}/0,v1:{0}/0] [v2:{1}/0,v1:{0}/0]", "[v2:{0}/0,v1:{0}/0],[v1:{0}/0,v2:{1}/0]",
        " [v2:{0}, v1:{0}], [v2:{1}] [v2:{0}]", "[v2:{0}][v2:{1}]", "{0};{1}", "{0}\t{1},"}) {
    const std::string monitors = fmt::format(fmt::runtime(form), dead, live);
    const Finished ping = run(client_command("ping", monitors));
    EXPECT_EQ(ping.status, 0) << monitors << ping;
    EXPECT_TRUE(contains(ping.err, dead));
  }
  const Finished from_file = run(command("ping", conf("mon host = " + dead + ", " + live)));
  EXPECT_EQ(from_file.status, 0) << from_file;
  EXPECT_TRUE(failed_with(run(client_command("ping", dead + " " + dead)), "none of the 2 servers"));
}

TEST_F(CephConf, PingLeavesASilentMonitorForTheNext) {
  const ReservedPort silent(test_ip());
  silent.listen_in_silence();
  const ReservedPort closed(test_ip());
  const std::string both = silent.address().to_string() + " " + closed.address().to_string();
  const Finished ping = run(client_command("ping", both, {"--timeout", "0.2"}));
  EXPECT_TRUE(failed_with(ping, "timed out: no connection to " + silent.address().to_string()));
  EXPECT_TRUE(contains(ping.err, closed.address().to_string()));
}

}  // namespace
}  // namespace msgr::test
