#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

/// The entry of one option in the output of `msgr config --json`, without its layout.
std::string config_entry(const Finished& finished, const std::string& name) {
  std::string json = finished.out;
  std::erase_if(json, [](char letter) { return letter == '\n' || letter == ' '; });
  json = json.substr(std::min(json.find('"' + name + '"'), json.size()));
  return json_field(json, "value") + " " + json_field(json, "source");
}

TEST(Usage, HelpListsEveryLibraryOption) {
  for (const Words& arguments : {Words{"--help"}, Words{"bench", "--help"}}) {
    const Finished help = run(bare_command(arguments));
    EXPECT_EQ(help.status, 0);
    for (const Option& option : Config::options()) {
      EXPECT_TRUE(contains(help.out, "--" + std::string(option.name) + "="));
    }
  }
}

TEST(Usage, EachMistakeIsNamedWithItsRemedy) {
  const ReservedPort port;
  const std::string address = port.address().to_string();
  const std::pair<Words, std::string> cases[] = {
      {{}, "see msgr --help"},
      {{"pong"}, "pong"},
      {{"ping"}, "address is required; see msgr ping --help"},
      {{"serve"}, "--bind is required"},
      {{"ping", address, "--colour\033"}, "--colour\\x1b"},
      {{"ping", address, "--count", "0"}, "--count cannot be '0'"},
      {{"ping", address, "--count=-1"}, "whole number from 1"},
      {{"ping", address, "--timeout", "0"}, "more than 0"},
      {{"ping", address, "--timeout", "soon"}, "--timeout: 'soon' is not a duration"},
      {{"ping", "127.0.0.1:70000"}, "port"},
      {{"ping", "localhost:70000"}, "'localhost:70000' is not an address"},
      {{"ping", "127.0.0.256:1"}, "is not an address"},
      {{"ping", ""}, "is not an address"},
      {{"ping", "v1:" + port.address().socket.to_string()}, "v2"},
      {{"ping", address, "--ms_type=async+carrier"}, "async+posix"},
      {{"ping", address, "--ms_tpye=async+posix"}, "the nearest name is ms_type"},
      {{"ping", address, "--ms_type"}, "--ms_type needs a value"},
      {{"bench", address, "--size", "4X"}, "--size: '4X' is not a size"},
      {{"bench", address, "--size", "1T"}, "ms_max_message_bytes"},
      {{"bench", address, "--op", "write"}, "call, stream, send, put or get"},
      {{"bench", address, "--op", "call", "--queued"}, "--queued needs --op send"},
      {{"bench", address, "--op", "stream", "--size", "0-9"}, "--size must be at least 1"},
      {{"bench", address, "--op", "put", "--queued"}, "--queued needs --op send"},
      {{"bench", address, "--depth", "0"}, "--depth"},
      {{"bench", address, "--policy", "stateful_server"}, "never dials"},
      {{"selftest", address, "--size", "4K"}, "it must be from 256K to 256M"},
      {{"selftest", address, "--ms_max_message_bytes=1M"}, "ms_max_message_bytes"},
      {{"serve", "--bind", address, "--policy", "lossless"}, "lossless_peer_reuse"},
      {{"serve", "--bind", address, "--entity", "ods.0"}, "mon, mds, osd, client or mgr"},
      {{"serve", "--bind", address, "--ms_async_op_threads=0"}, "from 1 to 256"},
      {{"serve", "--bind", address, "--ms_type=async+carrier"}, "async+posix"},
      {{"config", "-c", "/nonexistent/ceph.conf"}, "cannot read /nonexistent/ceph.conf"},
  };
  for (const auto& [arguments, reason] : cases) {
    const Finished finished = run(bare_command(arguments));
    EXPECT_TRUE(failed_with(finished, reason));
    EXPECT_EQ(finished.out, "");
  }
}

TEST(Usage, HostsMayBeNames) {
  const Server server({"--bind", "localhost"});
  const std::string port = std::to_string(Address::parse(server.address)->socket.port());
  EXPECT_EQ(server.address, "v2:127.0.0.1:" + port + "/0");
  for (const std::string& address :
       {"localhost:" + port, "v2:localhost:" + port + "/0", "[v2:localhost:" + port + "]"}) {
    const Finished ping = run(client_command("ping", address));
    EXPECT_EQ(ping.status, 0) << ping;
  }
}

TEST(Usage, ConfigShowsEachValueAndItsSource) {
  const TempFolder folder;
  const std::string path = folder.write("ceph.conf", R"([global]
  ms tcp rcvbuf = 1K
  ms initial backoff = 1
  ms crc data = yes
[osd.3]
  ms tcp rcvbuf = 128K
)");
  const Words show =
      bare_command({"config", "-c", path, "--entity", "osd.3", "--ms-crc-data", "no"});
  const ProcessOptions options{
      .environment = {"MSGR_MS_INITIAL_BACKOFF=500ms", "MSGR_MS_CRC_DATA=1"}};

  const Finished json = run(show + Words{"--json"}, options);
  ASSERT_EQ(json.status, 0) << json;
  EXPECT_EQ(config_entry(json, "ms_type"), R"("async+posix" "default")");
  EXPECT_EQ(config_entry(json, "ms_tcp_rcvbuf"), "131072 \"" + path + ":6\"");
  EXPECT_EQ(config_entry(json, "ms_initial_backoff"),
            R"(0.5 "environmentMSGR_MS_INITIAL_BACKOFF")");
  EXPECT_EQ(config_entry(json, "ms_crc_data"), R"(false "commandline")");

  const std::string table = run(show, options).out;
  const size_t row = table.find("ms_tcp_rcvbuf");
  ASSERT_NE(row, std::string::npos) << table;
  const std::string line = table.substr(row, table.find('\n', row) - row);
  EXPECT_TRUE(contains(line, " 128K "));
  EXPECT_TRUE(line.ends_with(path + ":6")) << line;
}

TEST(Usage, AnUnknownStackInAFileIsLocated) {
  const TempFolder folder;
  const std::string path = folder.write("ceph.conf", "[global]\nms type = async+rmda\n");
  const Finished finished = run(bare_command({"config", "-c", path}));
  EXPECT_TRUE(failed_with(finished, path + ":2"));
  EXPECT_TRUE(failed_with(finished, "async+posix"));
}

TEST(Usage, ServeTakesTheSectionOfItsEntity) {
  const TempFolder folder;
  const ReservedPort port;
  const std::string number = std::to_string(port.address().socket.port());
  const std::string path = folder.write(
      "ceph.conf", "[mon.a]\nms bind port min = " + number + "\nms bind port max = " + number);
  EXPECT_EQ(Server({"-c", path, "--entity", "mon.a"}).address, port.address().to_string());
}

}  // namespace
}  // namespace msgr::test
