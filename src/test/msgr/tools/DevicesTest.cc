#include "msg/Devices.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

// Natively there is usually no device, and where the stack under test is RDMA there must be one.
TEST(DevicesCommand, ShowsEachAddressOrWhyThereIsNone) {
  const DeviceReport report = list_devices();
  const Finished text = run(bare_command({"devices"}));
  const Finished json = run(bare_command({"devices", "--json"}));
  ASSERT_EQ(text.status, 0) << text;
  ASSERT_EQ(json.status, 0) << json;
  EXPECT_TRUE(contains(text.out, "locked-memory limit: "));
  EXPECT_TRUE(contains(json.out, "\"locked_memory_limit_bytes\": "));

  if (report.devices.empty()) {
    EXPECT_TRUE(contains(text.out, "problem: " + report.problem.cause));
    EXPECT_TRUE(contains(text.out, "remedy: " + report.problem.remedy));
    EXPECT_TRUE(contains(json.out, "\"devices\": []"));
  }
  if (stack_name() == "rdma") {
    EXPECT_TRUE(contains(text.out, ": active, "));
    EXPECT_TRUE(contains(text.out, test_ip().host() + " on "));
    EXPECT_TRUE(contains(json.out, "\"ip\": \"" + test_ip().host() + "\""));
  }
}

}  // namespace
}  // namespace msgr::test
