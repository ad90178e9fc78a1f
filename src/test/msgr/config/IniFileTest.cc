#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <random>

#include "msg/config/IniFile.h"
#include "test/msgr/tools/Contains.h"
#include "test/msgr/tools/Process.h"

namespace msgr::test {
namespace {

using namespace std::string_view_literals;

/// Each entry as `LINE[section]name=value|`, or else the error.
std::string entries_of(std::string_view text) {
  std::string out;
  const Error error = parse_ini(text, "f", [&](const IniEntry& entry) {
    out += fmt::format("{}[{}]{}={}|", entry.line, entry.section, entry.name, entry.value);
    return Error();
  });
  return error ? error.message() : out;
}

std::string utf16_bytes(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

Error problem_reading(const std::string& path) {
  return read_ini_file(path, [](const IniEntry&) { return Error(); });
}

TEST(IniFile, GivesSectionNameValueAndLine) {
  EXPECT_EQ(entries_of("a=1\n\n [ osd.3 ]\n\tms type  =  x y \nempty =\nkey = QQ=="),
            "1[]a=1|4[osd.3]ms type=x y|5[osd.3]empty=|6[osd.3]key=QQ==|");
}

TEST(IniFile, CommentsEndALineUnlessQuotedOrEscaped) {
  EXPECT_EQ(
      entries_of("# c \\\n; c\n[s] ; c\na = 1 # c\nb = 2;c\nc = \\#3\nd = \"#; 4 \" # c\ne='5'"),
      "4[s]a=1|5[s]b=2|6[s]c=#3|7[s]d=#; 4 |8[s]e=5|");
}

TEST(IniFile, QuotesThatDoNotEncloseTheValueAreText) {
  EXPECT_EQ(entries_of("a = \"open\nb = \"x\" y\nc = it's\nd = \"q\\\"q\""),
            "1[]a=\"open|2[]b=\"x\" y|3[]c=it's|4[]d=q\"q|");
}

TEST(IniFile, ABackslashJoinsLines) {
  EXPECT_EQ(entries_of("a = x\\\ny\nb = \\ \r\n  \"z\"\nc = 3\\"), "1[]a=xy|3[]b=z|5[]c=3|");
}

TEST(IniFile, LineEndsMarksAndOddSpacesDoNotMatter) {
  for (const std::string_view text :
       {"[s]\r\na = 1\r\n"sv, "[s]\ra = 1\r"sv, "\xef\xbb\xbf[s]\na = 1"sv,
        "[s]\n\u00a0a\u00a0=\u200b 1\n"sv}) {
    EXPECT_EQ(entries_of(text), "2[s]a=1|");
  }
}

TEST(IniFile, ReadsUtf16InEitherOrderWithOrWithoutAMark) {
  constexpr std::u16string_view kText = u"\ufeff[s]\r\na = \u00e9\u20ac\U0001f419";
  for (const bool big_endian : {false, true}) {
    for (const size_t start : {0, 1}) {
      EXPECT_EQ(entries_of(utf16_bytes(kText.substr(start), big_endian)),
                "2[s]a=\u00e9\u20ac\U0001f419|");
    }
  }
}

TEST(IniFile, BrokenUtf16IsAnErrorAndNotAShorterFile) {
  const std::string start = utf16_bytes(u"\ufeffa = 1\nb = 2", false);
  for (const std::string_view rest : {"x"sv, "\x00\xd8"sv, "\x00\xd8x\x00"sv, "\x00\xdc"sv}) {
    EXPECT_EQ(entries_of(start + std::string(rest)),
              "f:2: this is not text; save the file as UTF-8");
  }
}

TEST(IniFile, ErrorsNameTheLineAndQuoteNothing) {
  for (const std::string_view line :
       {"secret"sv, "secret: 1"sv, "= secret"sv, "[secret"sv, "[s] secret"sv, "secret\0=1"sv}) {
    const std::string message = entries_of("a = 1\n" + std::string(line));
    EXPECT_TRUE(message.starts_with("f:2: ")) << message;
    EXPECT_FALSE(contains(message, "secret"));
  }
}

TEST(IniFile, TheVisitorsErrorEndsTheReading) {
  int visits = 0;
  const Error error = parse_ini("\na=1\nb=2", "f", [&](const IniEntry&) {
    ++visits;
    return Error(Errc::malformed, "no");
  });
  EXPECT_EQ(error.message(), "f:2: no");
  EXPECT_EQ(error.code(), Errc::malformed);
  EXPECT_EQ(visits, 1);
}

TEST(IniFile, RandomTextGivesEntriesOrALocatedError) {
  constexpr std::string_view kLetters = "ab==[]#;\"'\\\\ \t\r\n\n\xff\xfe\xc2\xa0\xd8\xdc\0"sv;
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (size_t left = random() % 16; left > 0; --left) {
      text += kLetters[random() % kLetters.size()];
    }
    const std::string result = entries_of(text);
    ASSERT_TRUE(result.empty() || result.ends_with('|') || result.starts_with("f:")) << result;
  }
}

TEST(IniFile, WhatIsNoUsableFileFailsWithoutHanging) {
  const TempFolder folder;
  EXPECT_TRUE(contains(problem_reading(folder.path("absent")).message(), "absent: No such file"));
  EXPECT_TRUE(contains(problem_reading(folder.path()).message(), "Is a directory"));
  EXPECT_EQ(problem_reading("/dev/zero").code(), Errc::too_large);
  ASSERT_EQ(mkfifo(folder.path("pipe").c_str(), 0600), 0);
  EXPECT_FALSE(problem_reading(folder.path("pipe")));
}

}  // namespace
}  // namespace msgr::test
