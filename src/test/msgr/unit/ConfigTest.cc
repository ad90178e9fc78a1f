#include <gtest/gtest.h>

#include "msg/Config.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

TEST(Config, EveryOptionIsUniqueExplainedAndAcceptsItsDefault) {
  std::string_view previous;
  for (const Option& option : Config::options()) {
    EXPECT_LT(std::exchange(previous, option.name), option.name);
    EXPECT_TRUE(option.help.ends_with('.')) << option.name;
    EXPECT_EQ(Config().set(option.name, option.default_value).message(), "");
  }
  EXPECT_FALSE(previous.empty());
}

TEST(Config, RemembersWhoSetAValueUnderAnySpellingOfItsName) {
  Config config;
  EXPECT_FALSE(config.is_set("ms_async_op_threads"));
  EXPECT_EQ(config.source("ms_async_op_threads"), "default");
  ASSERT_FALSE(config.set("MS-async op_threads", " 7 ", "ceph.conf"));
  EXPECT_EQ(config.get_uint("ms_async_op_threads"), 7U);
  EXPECT_TRUE(config.is_set("ms_async_op_threads"));
  EXPECT_EQ(config.source("ms_async_op_threads"), "ceph.conf");
}

TEST(Config, EachTypeHasItsGetterAndTheOthersThrow) {
  Config config;
  ASSERT_FALSE(config.set("ms_crc_data", "Off"));
  ASSERT_FALSE(config.set("ms_send_queue_bytes", "2Mi"));
  ASSERT_FALSE(config.set("ms_max_backoff", "1.5m"));
  ASSERT_FALSE(config.set("ms_inject_delay_probability", "0.25"));
  ASSERT_FALSE(config.set("ms_log_level", "DEBUG"));
  EXPECT_FALSE(config.get_bool("ms_crc_data"));
  EXPECT_EQ(config.get_uint("ms_send_queue_bytes"), 2U << 20U);
  EXPECT_EQ(config.get_duration("ms_max_backoff"), 90s);
  EXPECT_EQ(config.get_real("ms_inject_delay_probability"), 0.25);
  EXPECT_EQ(config.get("ms_log_level"), "debug");
  EXPECT_THROW(config.get_uint("ms_crc_data"), std::invalid_argument);
  EXPECT_THROW(config.get("ms_nothing"), std::invalid_argument);
}

TEST(Config, ABadSettingChangesNothingAndSaysWhatIsAllowed) {
  struct Case {
    const char *name, *value, *hint;
  };
  Config config;
  for (const auto& [name, value, hint] : std::initializer_list<Case>{
           {"ms_async_op_threads", "0", "from 1 to 256"},
           {"ms_async_op_threads", "257", "from 1 to 256"},
           {"ms_async_op_threads", "2.5", "whole number"},
           {"ms_async_op_threads", "-1", "whole number"},
           {"ms_crc_data", "maybe", "true or false"},
           {"ms_send_queue_bytes", "1X", "128K"},
           {"ms_max_backoff", "0", "seconds"},
           {"ms_inject_delay_probability", "nan", "from 0 to 1"},
           {"ms_log_level", "info warning", "one of: debug"},
           {"ms_log_level", "", "one of: debug"},
           {"ms_log_level", "a\nb", "a\\x0ab"},
       }) {
    const Error error = config.set(name, value);
    EXPECT_EQ(error.code(), Errc::invalid_argument) << name << '=' << value;
    EXPECT_NE(error.message().find(hint), std::string::npos) << error.message();
    EXPECT_FALSE(config.is_set(name));
  }
  EXPECT_TRUE(config.set("ms_asnyc_op_thread", "1").message().ends_with("ms_async_op_threads"));
}

TEST(Config, SizesArePowersOf1024AndNeverOverflow) {
  EXPECT_EQ(*parse_size("4096"), 4096U);
  EXPECT_EQ(*parse_size("128k"), 128U << 10U);
  EXPECT_EQ(*parse_size("1.5 MB"), 3U << 19U);
  EXPECT_EQ(*parse_size("5GiB"), uint64_t{5} << 30U);
  EXPECT_EQ(*parse_size("18446744073709551615"), UINT64_MAX);
  for (const char* text : {"", "K", "-1", "1.5", "1e3", "4Kx", "16384P", "18446744073709551616"}) {
    EXPECT_FALSE(parse_size(text)) << text;
  }
}

TEST(Config, DurationsAreSecondsUnlessTheyHaveAUnit) {
  EXPECT_EQ(*parse_duration("0.2"), 200ms);
  EXPECT_EQ(*parse_duration("7us"), 7us);
  EXPECT_EQ(*parse_duration("500 ms"), 500ms);
  EXPECT_EQ(*parse_duration("2h"), 2h);
  EXPECT_EQ(*parse_duration("1d"), 24h);
  for (const char* text : {"", "s", "-1", "1.2.3", "inf", "5y", "99999999999d"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

}  // namespace
}  // namespace msgr::test
