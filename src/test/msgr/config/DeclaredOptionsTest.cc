// Options that a stack or an application declares.

#include <gtest/gtest.h>

#include <cstdlib>

#include "msg/Config.h"
#include "test/msgr/tools/Contains.h"
#include "test/msgr/tools/Process.h"

namespace msgr::test {
namespace {

class DeclaredOptions : public testing::Test {
 protected:
  using enum Option::Type;

  DeclaredOptions() {
    table_
        .declare({{"ms_pipe_bytes", size, "64K", "A pipe's size.", 4096, 1 << 20},
                  {"pipe_timeout", duration, "1", "How long to wait."},
                  {"osd_data", integer, "0", "Ceph has a folder by this name."},
                  {.name = "pipe_mode", .default_value = "fast", .choices = "fast safe"}})
        .check();
  }
  ~DeclaredOptions() override { unsetenv("MSGR_PIPE_TIMEOUT"); }

  Result<Arguments> split(std::vector<const char*> words) const {
    words.insert(words.begin(), "program");
    return Arguments::parse(static_cast<int>(words.size()), words.data(), table_);
  }

  Result<Config> load(std::string_view file) {
    return Config::load(
        {.path = folder_.write("ceph.conf", file),
         .entity = "osd.3",
         .environment = false,
         .log = [this](LogLevel, std::string_view line) { warnings_.emplace_back(line); },
         .option_table = table_});
  }

  OptionTable table_;
  TempFolder folder_;
  Words warnings_;
};

TEST_F(DeclaredOptions, ComeFromTheFileTheEnvironmentAndFlags) {
  const std::string path =
      folder_.write("ceph.conf", "pipe timeout = 2\npipe mode = fast\n[osd]\nms-pipe-bytes = 8K");
  setenv("MSGR_PIPE_TIMEOUT", "3ms", 1);
  const Arguments arguments = *split({"-c", path.c_str(), "--pipe-mode", "SAFE", "--mon_host=a"});
  EXPECT_EQ(arguments.rest, Words{"--mon_host=a"});

  const Config config = *Config::load({.entity = "osd.3", .arguments = arguments});
  EXPECT_EQ(config.get_uint("ms_pipe_bytes"), 8192U);
  EXPECT_EQ(config.source("ms_pipe_bytes"), path + ":4");
  EXPECT_EQ(config.get_duration("pipe_timeout"), std::chrono::milliseconds(3));
  EXPECT_EQ(config.source("pipe_timeout"), "environment MSGR_PIPE_TIMEOUT");
  EXPECT_EQ(config.get("pipe_mode"), "safe");
  EXPECT_EQ(config.source("pipe_mode"), "command line");
  EXPECT_FALSE(config.is_set("osd_data"));
}

TEST_F(DeclaredOptions, GetTheSameErrorsAndHintsAsTheLibrarys) {
  EXPECT_TRUE(
      contains(load("\nms pipe bytes = 1").error().message(),
               "ceph.conf:2: ms_pipe_bytes cannot be '1'; it must be a size, from 4K to 1M"));
  EXPECT_TRUE(contains(load("osd data = /x").error().message(), "ceph.conf:1: osd_data cannot"));
  EXPECT_TRUE(contains(split({"--pipe_mode=slow"}).error().message(), "one of: fast safe"));
  EXPECT_TRUE(contains(split({"--ms_pipe_byte=1"}).error().message(), "name is ms_pipe_bytes"));
  ASSERT_TRUE(load("pipe timeuot = 1"));
  ASSERT_EQ(warnings_.size(), 1U);
  EXPECT_TRUE(contains(warnings_[0], "the nearest name is pipe_timeout"));
}

TEST_F(DeclaredOptions, AreUnknownEverywhereElse) {
  EXPECT_EQ(Config::find_option("pipe_mode"), nullptr);
  EXPECT_EQ(table_.options().size(), Config::options().size() + 4);
  EXPECT_TRUE(Config().set("pipe_mode", "safe"));
  EXPECT_THROW(Config().get("pipe_mode"), std::invalid_argument);
}

TEST_F(DeclaredOptions, ABadDeclarationIsNamedAndAddsNothing) {
  const std::pair<Option, std::string_view> cases[] = {
      {{""}, "begins with a letter"},
      {{"Pipe"}, "begins with a letter"},
      {{"a-b"}, "begins with a letter"},
      {{"a__b"}, "single _"},
      {{"_a"}, "begins with a letter"},
      {{"ms_type"}, "'ms_type': another option has that name"},
      {{"pipe_timeout", duration, "2"}, "another option has that name"},
      {{"sound", boolean, "no"}, "another option has that name"},
      {{"a", integer}, "its default cannot be ''; it must be a whole number"},
      {{"a", size, "1K", "", 0, 10}, "its default cannot be '1K'"},
      {{"a", real, "1", "", 2, 0}, "its default cannot be '1'"},
      {{"a", text, "", "", 1, 2}, "only a number can have a range"},
      {{"a", integer, "-1", "", -1, 9}, "only a real can be negative"},
      {{"a", duration, "0", "", -1}, "only a real can be negative"},
      {{.name = "a", .default_value = "x", .choices = "y z"}, "one of: y z"},
      {{.name = "a", .default_value = "X", .choices = "X"}, "lower case"},
      {{.name = "a", .type = integer, .default_value = "1", .choices = "1"}, "only a text"},
  };
  for (const auto& [option, reason] : cases) {
    EXPECT_TRUE(contains(table_.declare({{"sound"}, option}).message(), reason));
    EXPECT_EQ(table_.find("sound"), nullptr);
  }
}

TEST_F(DeclaredOptions, ChoicesMayBeWrittenAsAnyList) {
  ASSERT_FALSE(table_.declare({{.name = "a", .default_value = "z", .choices = "x, y  z"}}));
  Config config(table_);
  EXPECT_FALSE(config.set("a", "x"));
  EXPECT_TRUE(config.set("a", "x,"));
  EXPECT_TRUE(config.set("a", ""));
}

TEST_F(DeclaredOptions, ARealMayBeNegative) {
  ASSERT_FALSE(table_.declare({{"a", real, "-0.5", "", -1, 1}}));
  EXPECT_EQ(Config(table_).get_real("a"), -0.5);
}

TEST_F(DeclaredOptions, MayBeRepeatedExactly) {
  const std::vector<Option> before = table_.options();
  EXPECT_FALSE(table_.declare(before));
  EXPECT_EQ(table_.options(), before);
  EXPECT_EQ(split({"--mon_host=a"})->options.size(), 1U);
}

TEST_F(DeclaredOptions, TheArgumentsAndTheSourcesMustAgree) {
  OptionTable other;
  other.declare({{"pipe_mode"}}).check();
  EXPECT_TRUE(
      contains(Config::load({.arguments = *split({}), .option_table = other}).error().message(),
               "'pipe_mode': another option has that name"));
}

TEST_F(DeclaredOptions, OutliveTheTextsAndTheTableThatDeclaredThem) {
  std::string name(40, 'n');
  std::string fallback(40, 'd');
  table_.declare({{name, text, fallback}}).check();
  Config config(table_);
  table_ = {};
  name.assign(40, 'x');
  fallback.assign(40, 'x');
  EXPECT_EQ(config.get(std::string(40, 'n')), std::string(40, 'd'));
  config.set(std::string(40, 'n'), "set").check();
  const Config copy = config;
  config = {};
  EXPECT_EQ(copy.get(std::string(40, 'n')), "set");
}

}  // namespace
}  // namespace msgr::test
