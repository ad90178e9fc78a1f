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

Words methods_in(const Config& config) {
  return {config.get("auth_client_required"), config.get("auth_service_required"),
          config.get("auth_cluster_required")};
}

TEST_F(ConfigLoad, AuthSupportedSetsAllThreeListsOfMethods) {
  const Config config =
      *load("[global]\n\tauth supported = CephX ; secure\nauth client required =");
  EXPECT_EQ(methods_in(config), Words(3, "psk cephx"));
  EXPECT_EQ(config.source("auth_service_required"), place(2));
  EXPECT_EQ(methods_in(*load("auth supported = cephx\n[osd]\nauth supported = none")),
            Words(3, "none"));
  EXPECT_EQ(methods_in(*load("auth supported = cephx; none")), Words(3, "psk cephx"));
  EXPECT_EQ(methods_in(*load("auth supported = cephx, none")), Words(3, "psk cephx none"));
  EXPECT_EQ(methods_in(*load("auth supported =")), Words(3, ""));
  EXPECT_EQ(warnings_, Words());
}

TEST_F(ConfigLoad, OnlyAKeyringFromAStrongerSourceOverridesAuthSupportedNone) {
  EXPECT_EQ(methods_in(*load("auth supported = none\nkeyring = /srv/keys")), Words(3, "none"));
  Config config = *load("auth supported = cephx, none\nauth client required = none");
  config.set("keyring", "/srv/keys").check();
  EXPECT_EQ(methods_in(config), (Words{"none", "", ""}));

  set_variable("MSGR_KEYRING", "/srv/keys");
  EXPECT_EQ(methods_in(*load("auth supported = none")), Words(3, ""));
  EXPECT_EQ(methods_in(*load("auth supported = psk")), Words(3, "psk"));
  set_variable("MSGR_AUTH_SUPPORTED", "none");
  EXPECT_EQ(methods_in(*load("")), Words(3, "none"));
}

TEST_F(ConfigLoad, AListOfItsOwnOverridesAuthSupportedInAFileWithAWarning) {
  constexpr std::string_view kText = "auth cluster required = psk\n[osd]\nauth supported = none";
  EXPECT_EQ(methods_in(*load(kText)), (Words{"none", "none", "psk"}));
  ASSERT_EQ(warnings_.size(), 1U);
  EXPECT_TRUE(contains(warnings_[0], "auth_cluster_required contradicts auth_supported"));

  set_variable("MSGR_AUTH_CLIENT_REQUIRED", "none");
  set_variable("MSGR_AUTH_SUPPORTED", "cephx");
  EXPECT_EQ(methods_in(*load(kText)), (Words{"none", "psk cephx", "psk cephx"}));
}

TEST_F(ConfigLoad, AFileBringsCephsPlacesForAKeyring) {
  const auto in_etc = [](const std::string& name) {
    return "/etc/ceph/ceph." + name +
           ".keyring,/etc/ceph/ceph.keyring,/etc/ceph/keyring,/etc/ceph/keyring.bin";
  };
  EXPECT_EQ(load("", "client.a")->get("auth_keyring_search"), in_etc("client.a"));
  EXPECT_EQ(load("", "mon.a")->get("auth_keyring_search"),
            "/var/lib/ceph/mon/ceph-a/keyring," + in_etc("mon.a"));
  EXPECT_EQ(
      load("[osd.3]\nosd data = /srv/$name\n[osd]\nosd data = /x")->get("auth_keyring_search"),
      "/srv/osd.3/keyring," + in_etc("osd.3"));
  EXPECT_EQ(load("keyring = $osd_data/k\nosd data = /srv/$id")->get("keyring"), "/srv/3/k");
  EXPECT_FALSE(load("auth supported = cephx")->is_set("keyring"));
  EXPECT_EQ(Config::load({.environment = false})->get("auth_keyring_search"), "");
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

TEST(Arguments, FlagsWithoutTheLibrarysPrefixesAreThePrograms) {
  EXPECT_EQ(parse_arguments({"--mon_host=a", "--public-addr", "b", "--auth_token=c"})->rest,
            (Words{"--mon_host=a", "--public-addr", "b", "--auth_token=c"}));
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
