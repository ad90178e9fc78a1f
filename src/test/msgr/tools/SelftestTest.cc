#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <tuple>

#include "msg/Encoding.h"
#include "test/msgr/tools/Command.h"
#include "tools/common/PortCounters.h"
#include "tools/common/Requests.h"

namespace msgr::test {
namespace {

constexpr size_t kLargest = 256 << 10;
constexpr std::array kSteps = {"inline", "send", "bulk_registered", "bulk_ordinary",
                               "get",    "put",  "reconnect"};

Words short_selftest(const std::string& address, const Words& arguments = {}) {
  return client_command("selftest", address,
                        Words{"--seconds", "0", "--size", std::to_string(kLargest)} + arguments);
}

/// The JSON from that step's entry on.
std::string step_of(const Finished& finished, const std::string& name) {
  return finished.out.substr(finished.out.find(R"({"name":")" + name + '"'));
}

double copied_share(const Finished& finished, const std::string& name) {
  const std::string step = step_of(finished, name);
  return json_number(step, "copied_bytes") / json_number(step, "bytes");
}

/// Answers as `msgr serve` of release 0.1 does, but may change the last byte of some replies.
class OldServer {
 public:
  /// The replies of this type and size. For kExposeType, the region's first byte.
  struct Damage {
    uint16_t type = 0;
    size_t size = 0;
  };

  explicit OldServer(Damage damage)
      : damage_(damage), peer_([this](MessagePtr request) { answer(std::move(request)); }) {}

  std::string address() const { return peer_.address(); }

 private:
  struct Region {
    Buffer memory;
    Exposure exposure;
  };

  void answer(MessagePtr request) const {
    const Buffer front = request->front.contiguous();
    Decoder fields(front.bytes());
    if (request->type == tool::kPingType) {
      answer_ping(*request, R"({"server": "msgr", "version": "0.1.0", "entity": "osd.0"})");
    } else if (request->type == tool::kEchoType) {
      send_copy(*request, request->data);
    } else if (request->type == tool::kExposeType) {
      expose(std::move(request), fields.read<uint64_t>());
    } else if (request->type == tool::kReadBackType) {
      const auto offset = fields.read<uint64_t>();
      const Buffer memory = request->connection()->user_state<Region>()->memory;
      send_copy(*request, memory.slice(offset, fields.read<uint64_t>()));
    }
  }

  void send_copy(const Message& request, const BufferList& data) const {
    const Buffer copy = Buffer::copy_of(data.to_string());
    if (request.type == damage_.type && copy.size() == damage_.size) {
      copy.bytes().back() ^= std::byte{1};
    }
    MessagePtr reply = reply_to(request);
    reply->data = copy;
    // The client hangs up at the first wrong byte.
    std::ignore = request.connection()->send_message(std::move(reply));
  }

  void expose(MessagePtr request, size_t size) const {
    const Buffer memory = Buffer::allocate(size);
    tool::fill_with_noise(memory.bytes());
    if (damage_.type == tool::kExposeType) {
      memory.bytes().front() ^= std::byte{1};
    }
    const ConnectionRef connection = request->connection();
    connection->expose(memory, Access::read_write,
                       [memory, request = std::move(request)](Result<Exposure> exposure) {
                         MessagePtr reply = reply_to(*request);
                         reply->front =
                             Encoder().put(exposure->packed_key(), std::string()).to_buffer();
                         request->connection()->set_user_state(
                             std::make_shared<Region>(Region{memory, *std::move(exposure)}));
                         EXPECT_TRUE(request->connection()->send_message(std::move(reply)));
                       });
  }

  const Damage damage_;
  const TestPeer peer_;
};

TEST(Selftest, PassesEveryStepAndReportsWhatItRanOn) {
  const Server server;
  const Finished finished =
      run(short_selftest(server.address, {"--json", "--ms_async_rdma_buffer_size=4K",
                                          "--ms_async_rdma_support_srq=false"}));
  ASSERT_EQ(finished.status, 0) << finished;
  EXPECT_EQ(json_field(finished.out, "ok"), "true");
  EXPECT_GT(json_number(finished.out, "p50_us"), 0);
  for (const char* name : kSteps) {
    const std::string step = step_of(finished, name);
    EXPECT_EQ(json_field(step, "ok"), "true");
    EXPECT_EQ(json_field(step, "stack"), '"' + stack_name() + '"');
    EXPECT_GT(json_number(step, "bytes"), 0);
    EXPECT_GE(json_number(step, "server_copied_bytes"), 0);
  }
  EXPECT_EQ(json_number(step_of(finished, "inline"), "bytes"), 255 * 256);

  if (stack_name() == "rdma") {
    EXPECT_TRUE(
        contains(run(bare_command({"devices", "--json"})).out, json_field(finished.out, "device")));
    EXPECT_EQ(json_number(finished.out, "send_bytes"), 4096);
    EXPECT_EQ(json_field(finished.out, "uses_shared_receive_queue"), "false");
    // Half of the bytes are echoes, which may be copied while the pools still grow.
    EXPECT_LT(copied_share(finished, "bulk_registered"), 0.6);
    EXPECT_GE(copied_share(finished, "bulk_ordinary"), 0.5);
  } else {
    EXPECT_EQ(json_field(finished.out, "rdma"), "null");
    EXPECT_EQ(json_field(finished.out, "retransmissions"), "null");
  }
}

TEST(Selftest, SaysThatTcpIsNoTestOfRdma) {
  const Server server({"--policy", "stateful_server", "--queued"});
  const Finished finished = run(short_selftest(server.address, {"--policy", "lossless_client"}));
  EXPECT_EQ(finished.status, 0) << finished;
  EXPECT_TRUE(contains(finished.out, "give both ends --ms_type=async+rdma"));
  EXPECT_TRUE(contains(finished.out, "here: unknown"));
  EXPECT_TRUE(contains(finished.out, "passed, but NOT over RDMA"));
}

TEST(Selftest, SaysWhyItFellBackToTcp) {
  const Server server;
  const Finished finished = run(short_selftest(server.address, {"--ms_type=async+auto"}));
  EXPECT_EQ(finished.status, 0) << finished;
  EXPECT_TRUE(contains(finished.out, "fell back to TCP: "));
  EXPECT_TRUE(contains(finished.out, "passed, but NOT over RDMA"));
}

TEST(Selftest, TakesSharedMemoryOnlyIfAskedTo) {
  const Server server({"--ms_type=async+auto"});
  const Words automatic = {"--ms_type=async+auto", "--ms_async_rdma_device_name=absent0", "--json"};
  EXPECT_EQ(json_field(run(short_selftest(server.address, automatic)).out, "stack"), "\"posix\"");
  const Finished asked =
      run(short_selftest(server.address, automatic + Words{"--ms_async_auto_stacks=shm posix"}));
  EXPECT_EQ(asked.status, 0) << asked;
  EXPECT_EQ(json_field(asked.out, "stack"), "\"shm\"");
}

TEST(Selftest, TestsAServerOfTheFirstReleaseAndSaysSo) {
  const OldServer server({});
  const Finished finished = run(short_selftest(server.address(), {"--json"}));
  ASSERT_EQ(finished.status, 0) << finished;
  EXPECT_TRUE(contains(finished.out, "the server is release 0.1.0"));
  EXPECT_EQ(json_field(finished.out, "server_copied_bytes"), "null");
}

struct DamagedPath {
  const char* name;
  OldServer::Damage damage;
  Words failing;
  const char* complaint;
};

class SelftestDamage : public testing::TestWithParam<DamagedPath> {};

TEST_P(SelftestDamage, OneWrongByteFailsItsStepsAndNoOther) {
  const OldServer server(GetParam().damage);
  const Finished finished = run(short_selftest(server.address(), {"--json"}));
  EXPECT_TRUE(failed_with(finished, GetParam().complaint));
  EXPECT_EQ(json_field(finished.out, "ok"), "false");
  for (const char* name : kSteps) {
    const bool fails = std::ranges::count(GetParam().failing, name) > 0;
    EXPECT_EQ(json_field(step_of(finished, name), "ok"), fails ? "false" : "true") << name;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Paths, SelftestDamage,
    testing::Values(
        DamagedPath{"inline", {tool::kEchoType, 100}, {"inline"}, "byte 99 of 100 is"},
        DamagedPath{"send", {tool::kEchoType, 8193}, {"send"}, "byte 8192 of 8193 is"},
        DamagedPath{"bulk",
                    {tool::kEchoType, kLargest},
                    {"bulk_registered", "bulk_ordinary"},
                    "byte 262143 of 262144 is"},
        DamagedPath{"get", {tool::kExposeType}, {"get"}, "byte 0 of 262144 is"},
        DamagedPath{"put", {tool::kReadBackType, 4097}, {"put"}, "byte 4096 of 4097 is"},
        DamagedPath{"reconnect", {tool::kEchoType, 5000}, {"reconnect"}, "byte 4999 of 5000"}),
    [](const auto& path) { return path.param.name; });

TEST(Selftest, SaysWhenTheServerIsNotMsgr) {
  const TestPeer monitor([](MessagePtr ping) { answer_ping(*ping, R"({"health": {}})"); });
  EXPECT_TRUE(failed_with(run(short_selftest(monitor.address())), "osd.0 is not msgr serve"));

  const ReservedPort silent;
  silent.listen_in_silence();
  const Finished finished =
      run(short_selftest(silent.address().to_string(), {"--timeout", "0.05", "--json"}));
  EXPECT_TRUE(failed_with(finished, "timed out"));
  EXPECT_EQ(json_field(finished.out, "ok"), "false");
}

TEST(Selftest, EndsAtASignal) {
  const Server server;
  Process selftest(short_selftest(server.address, {"--seconds", "3600"}));
  selftest.await_line("STEP");
  selftest.signal(SIGINT);
  EXPECT_TRUE(failed_with(selftest.wait(), "interrupted"));
}

TEST(Selftest, FindsRetransmissionsUnderThePortOrTheDevice) {
  const TempFolder sysfs;
  for (const char* owner : {"card0", "card0/ports/1", "card0/ports/2"}) {
    std::filesystem::create_directories(sysfs.path(owner) + "/hw_counters");
  }
  sysfs.write("card0/hw_counters/ip4RetransSegs", "5\n");
  sysfs.write("card0/ports/1/hw_counters/to_retransmits", "1\n");
  sysfs.write("card0/ports/2/hw_counters/packet_seq_err", "7\n");
  sysfs.write("card0/ports/2/hw_counters/rx_write_requests", "9\n");

  const tool::PortCounters found =
      tool::read_retransmissions(RdmaInfo{.device = "card0", .port = 2}, sysfs.path());
  EXPECT_EQ(found, (tool::PortCounters{{"ip4RetransSegs", 5}, {"packet_seq_err", 7}}));
  EXPECT_EQ(tool::growth({{"ip4RetransSegs", 6}, {"packet_seq_err", 4}}, found),
            (tool::PortCounters{{"packet_seq_err", 3}}));
  EXPECT_TRUE(tool::read_retransmissions(RdmaInfo{.device = "card1"}, sysfs.path()).empty());
}

}  // namespace
}  // namespace msgr::test
