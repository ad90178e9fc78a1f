#include <gtest/gtest.h>

#include "msg/async/rdma/device/RdmaSettings.h"
#include "msg/async/rdma/wire/RdmaWire.h"
#include "test/msgr/support/Environment.h"

namespace msgr::rdma {
namespace {

TEST(RdmaWire, AHelloHasTheDocumentedLayout) {
  const QueuePairHello hello{
      .flags = 0x0009,
      .fabric = Fabric::roce_v2,
      .mtu = 5,
      .queue_pair = 0x112233,
      .first_packet = 0x445566,
      .flow_label = 0x78899,
      .buffer_bytes = 0x2000,
      .gid = {'g', 'i', 'd', '.', '.', '.', '.', '.', '.', '.', '.', '.', '.', '.', '.', '!'},
      .lid = 0x0102,
      .partition = 0xfffe,
      .read_depth = 16,
      .cm_port = 0x0304,
      .cm_cookie = 0x0807060504030201};
  using namespace std::string_view_literals;
  const Buffer bytes = encode_record(hello);
  EXPECT_EQ(bytes.text(),
            "msgrRDMA\1\1\x33\0"
            "\x09\0\2\5\x33\x22\x11\0\x66\x55\x44\0\x99\x88\7\0\0\x20\0\0"
            "gid............!"
            "\2\1\xfe\xff\x10\4\3\1\2\3\4\5\6\7\x08"sv);
  const std::string longer = std::string(bytes.text()) + "a later field";
  EXPECT_EQ(encode_record(*decode_record(as_bytes(longer))).text(), bytes.text());
}

TEST(RdmaWire, APeersRefusalStaysText) {
  const Error error = Refusal{Refusal::Reason::over_limit, "full\n\x1b[2J"}.to_error("peer");
  EXPECT_EQ(error.code(), Errc::over_limit);
  EXPECT_EQ(error.message().find_first_of("\n\x1b"), std::string::npos);
}

TEST(RdmaMemoryPlan, DefaultsFitEveryLimitThatHoldsOneConnectionAWorker) {
  const Config config;
  for (uint64_t limit = 128 << 10; limit < (uint64_t{8} << 30U); limit = limit * 3 / 2) {
    const MemoryPlan plan = *MemoryPlan::make(config, 3, limit);
    EXPECT_LE(plan.total_bytes(config, 3), limit);
    EXPECT_GE(plan.receive_buffers, 4);
    EXPECT_GE(plan.send_buffers, 1);
  }
  EXPECT_EQ(*MemoryPlan::make(config, 3, uint64_t{4} << 30U), *MemoryPlan::make(config, 3, {}));
  EXPECT_EQ(MemoryPlan::make(config, 3, 64 << 10).error().code(), Errc::no_resources);
}

TEST(RdmaMemoryPlan, ASizeSetByHandIsKeptAndTheOthersMakeRoom) {
  const Config config = test::test_config("ms_async_rdma_bulk_bytes=6M");
  const MemoryPlan plan = *MemoryPlan::make(config, 3, 8 << 20);
  EXPECT_EQ(plan.bulk_bytes, 6 << 20);
  EXPECT_LE(plan.total_bytes(config, 3), 8 << 20);
}

}  // namespace
}  // namespace msgr::rdma
