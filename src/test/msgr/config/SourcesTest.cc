#include <gtest/gtest.h>

#include <cstdlib>

#include "msg/Config.h"
#include "test/msgr/tools/Contains.h"
#include "test/msgr/tools/Process.h"

namespace msgr::test {
namespace {

class ConfigLoad : public testing::Test {
 protected:
  ~ConfigLoad() override {
    for (const std::string& name : variables_) {
      unsetenv(name.c_str());
    }
  }

  void set_variable(const std::string& name, const char* value) {
    variables_.push_back(name);
    setenv(name.c_str(), value, 1);
  }

  Result<Config> load(std::string_view text, const std::string& entity = "osd.3") {
    warnings_.clear();
    return Config::load(
        {.path = folder_.write("ceph.conf", text),
         .entity = entity,
         .environment = !variables_.empty(),
         .log = [this](LogLevel, std::string_view line) { warnings_.emplace_back(line); }});
  }

  std::string place(int line) const { return folder_.path("ceph.conf:") + std::to_string(line); }

  TempFolder folder_;
  Words variables_;
  Words warnings_;
};

TEST_F(ConfigLoad, TheClosestSectionWinsWhereverItStands) {
  constexpr std::string_view kText = R"([OSD.3]
ms tcp rcvbuf = 3
[osd]
ms-tcp-rcvbuf = 2
[osd.30]
ms_tcp_rcvbuf = 30
[Global]
ms_tcp_rcvbuf = 9
MS_TCP_RCVBUF = 1
[client.admin]
ms_tcp_rcvbuf = 4
)";
  const std::tuple<const char*, uint64_t, int> cases[] = {
      {"osd.3", 3, 2}, {"osd.4", 2, 4}, {"osd", 2, 4}, {"mon.a", 1, 9}, {"client.admin", 4, 11}};
  for (const auto& [entity, value, line] : cases) {
    const Config config = *load(kText, entity);
    EXPECT_EQ(config.get_uint("ms_tcp_rcvbuf"), value) << entity;
    EXPECT_EQ(config.source("ms_tcp_rcvbuf"), place(line));
    EXPECT_EQ(config.source("ms_type"), "default");
    EXPECT_EQ(warnings_, Words());
  }
}

TEST_F(ConfigLoad, LinesBeforeAnySectionAreGlobal) {
  EXPECT_EQ(load("ms_tcp_rcvbuf = 128K")->get_uint("ms_tcp_rcvbuf"), 128U << 10);
}

TEST_F(ConfigLoad, ABadValueNamesFileLineAndWhatIsAllowed) {
  EXPECT_EQ(load("[osd]\n\nms async op threads = many").error().message(),
            place(3) +
                ": ms_async_op_threads cannot be 'many'; it must be a whole number, from 1 to 256");
}

TEST_F(ConfigLoad, OtherProgramsAndOtherEntitiesArePassedOver) {
  ASSERT_TRUE(load("[global]\nosd pool default size = 3\n[mon]\nms_crc_data = maybe\nms_oops = 1"));
  EXPECT_EQ(warnings_, Words());
}

TEST_F(ConfigLoad, UnusedAndMisspeltNamesGetOneWarningEach) {
  ASSERT_TRUE(
      load("ms bind ipv6 = true\nms_tpye = x\nmstype = x\n[osd]\nms-bind-ipv6 = 1\n"
           "ms tpye = y\n[globl]\nms_type = x\nms_crc_data = 0"));
  EXPECT_EQ(warnings_,
            (Words{place(1) + ": ms_bind_ipv6 is an option of Ceph that msgr does not use",
                   place(2) + ": there is no option ms_tpye; the nearest name is ms_type",
                   place(3) + ": there is no option mstype; the nearest name is ms_type",
                   place(8) + ": the section [globl] is ignored; use [global], a type such as "
                              "[osd], or a name such as [osd.3]"}));
}

TEST_F(ConfigLoad, CephsMetavariablesAreExpanded) {
  EXPECT_EQ(load("keyring = /k/$cluster.$name/${type}_$id/$other/$")->get("keyring"),
            "/k/ceph.osd.3/osd_3/$other/$");
}

TEST_F(ConfigLoad, TheEnvironmentOverridesTheFile) {
  set_variable("MSGR_MS_TCP_RCVBUF", "2K");
  set_variable("MSGR_MS_CRC_DATA", "");
  set_variable("MSGR_MS_TPYE", "x");
  set_variable("MSGR_SOMETHING_ELSE", "x");
  const Config config = *load("[osd.3]\nms_tcp_rcvbuf = 1K\nms_crc_data = no");
  EXPECT_EQ(config.get_uint("ms_tcp_rcvbuf"), 2048U);
  EXPECT_EQ(config.source("ms_tcp_rcvbuf"), "environment MSGR_MS_TCP_RCVBUF");
  EXPECT_FALSE(config.get_bool("ms_crc_data"));
  EXPECT_EQ(warnings_, Words{"environment MSGR_MS_TPYE: there is no option ms_tpye; the nearest "
                             "name is ms_type"});
  EXPECT_FALSE(Config::load({.environment = false})->is_set("ms_tcp_rcvbuf"));
}

TEST_F(ConfigLoad, ABadVariableIsNamed) {
  set_variable("MSGR_MS_CRC_DATA", "maybe");
  EXPECT_TRUE(contains(load("").error().message(), "MSGR_MS_CRC_DATA: ms_crc_data cannot be"));
}

TEST_F(ConfigLoad, TakesEveryOptionOfRealCephWithItsDefault) {
  const Finished all = run({"ceph-conf", "-c", "/dev/null", "--show-config"});
  ASSERT_EQ(all.status, 0) << all;
  const Result<Config> config = load(all.out);
  ASSERT_TRUE(config) << config.error().message();
  EXPECT_TRUE(config->is_set("ms_max_backoff"));
  ASSERT_FALSE(warnings_.empty());
  for (const std::string& warning : warnings_) {
    EXPECT_TRUE(contains(warning, "is an option of Ceph that msgr does not use"));
  }
}

Result<Arguments> parse_arguments(std::vector<const char*> words) {
  words.insert(words.begin(), "program");
  return Arguments::parse(static_cast<int>(words.size()), words.data());
}

TEST_F(ConfigLoad, ArgumentsChooseTheFileAndOverrideEverything) {
  set_variable("MSGR_MS_TCP_RCVBUF", "2");
  const std::string file = folder_.write("ceph.conf", "ms tcp rcvbuf = 1\n[osd]\nms crc data = no");
  const Result<Arguments> arguments =
      parse_arguments({"serve", "--ms_tcp_rcvbuf=9", "--size", "4K", "-c", file.c_str(),
                       "--MS-tcp-rcvbuf", "3", "--keyring=a=b", "", "--", "-c", "--ms_type=x"});
  EXPECT_EQ(arguments->rest, (Words{"serve", "--size", "4K", "", "--", "-c", "--ms_type=x"}));

  const Result<Config> config =
      Config::load({.path = folder_.path("missing"), .entity = "osd.3", .arguments = *arguments});
  EXPECT_EQ(config->get_uint("ms_tcp_rcvbuf"), 3U);
  EXPECT_EQ(config->source("ms_tcp_rcvbuf"), "command line");
  EXPECT_EQ(config->get("keyring"), "a=b");
  EXPECT_EQ(config->source("ms_crc_data"), place(3));
  EXPECT_FALSE(config->is_set("ms_type"));
}

TEST(Arguments, MistakesAreNamed) {
  const auto error = [](std::vector<const char*> words) {
    return parse_arguments(std::move(words)).error().message();
  };
  EXPECT_TRUE(contains(error({"-c"}), "-c needs a value"));
  EXPECT_TRUE(contains(error({"-c", ""}), "-c needs a value"));
  EXPECT_TRUE(contains(error({"--ms_type"}), "--ms_type needs a value"));
  EXPECT_TRUE(contains(error({"--keyring", "--ms_crc_data=no"}), "--keyring needs a value"));
  EXPECT_TRUE(contains(error({"--ms_tpye=async"}), "the nearest name is ms_type"));
  EXPECT_TRUE(contains(error({"--ms_crc_data=perhaps"}), "true or false"));
  EXPECT_TRUE(Arguments::parse(0, nullptr)->rest.empty());
}

}  // namespace
}  // namespace msgr::test
