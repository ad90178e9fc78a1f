#include <gtest/gtest.h>

#include <cerrno>
#include <thread>

#include "msg/Error.h"
#include "msg/Log.h"
#include "test/msgr/support/Environment.h"
#include "test/msgr/support/Pattern.h"

namespace msgr::test {
namespace {

Logger logger_into(std::vector<std::string>& lines, LogLevel threshold) {
  return Logger([&lines](LogLevel, std::string_view line) { lines.emplace_back(line); }, threshold);
}

TEST(Printable, KeepsTextAndEscapesWhatCouldFoolAReader) {
  EXPECT_EQ(printable("osd.3 é € 😀"), "osd.3 é € 😀");
  EXPECT_EQ(printable("a\n\x1b\x7f"), "a\\x0a\\x1b\\x7f");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b") << "a C1 control";
  EXPECT_EQ(printable("\xe2\x80\xa8"), "\\xe2\\x80\\xa8") << "a line separator";
  EXPECT_EQ(printable("\xe0\x80\xaf"), "\\xe0\\x80\\xaf") << "an overlong form";
  EXPECT_EQ(printable("\xed\xa0\x80"), "\\xed\\xa0\\x80") << "a surrogate";
  EXPECT_EQ(printable("\xe2\x82"), "\\xe2\\x82") << "a character cut short";
}

TEST(Printable, LeavesNothingToEscapeInRandomBytes) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const std::string once = printable(pattern(64, seed).text());
    ASSERT_EQ(printable(once), once);
    for (const unsigned char letter : once) {
      ASSERT_GE(letter, ' ');
    }
  }
}

TEST(Logger, PassesEscapedLinesFromItsThresholdUp) {
  std::vector<std::string> lines;
  const Logger log = logger_into(lines, LogLevel::warning);
  log.write(LogLevel::info, "quiet");
  log.write(LogLevel::warning, "two\nlines");
  EXPECT_EQ(lines, std::vector<std::string>{"two\\x0alines"});
}

TEST(Logger, AFloodIsCutAndCountedWithoutSilencingOtherLevels) {
  std::vector<std::string> lines;
  const Logger log = logger_into(lines, LogLevel::warning);
  size_t written = 0;
  for (; lines.size() == written && written < 1000; ++written) {
    Logger(log).write(LogLevel::warning, "flood");
  }
  EXPECT_GE(lines.size(), 50U);
  ASSERT_LT(written, 1000U);
  log.write(LogLevel::error, "alarm");
  EXPECT_EQ(lines.back(), "alarm");

  size_t left_out = 0;
  ASSERT_TRUE(eventually([&] {
    ++left_out;
    log.write(LogLevel::warning, "flood");
    return lines.back() != "alarm";
  }));
  EXPECT_EQ(lines.back(), "flood (" + std::to_string(left_out) + " earlier lines left out)");
}

TEST(Logger, DebugLinesAreNeverCutAndReachTheSinkOneAtATime) {
  std::vector<std::string> lines;
  const Logger log = logger_into(lines, LogLevel::debug);
  const auto chatter = [log] {
    for (int i = 0; i < 1000; ++i) {
      log.write(LogLevel::debug, "detail");
    }
  };
  std::thread other(chatter);
  chatter();
  other.join();
  EXPECT_EQ(lines.size(), 2000U);
}

TEST(Error, FromErrnoHasAKindAndAResultWithoutAValueThrowsIt) {
  const Result<int> result = Error::from_errno(EADDRINUSE, "cannot listen");
  EXPECT_EQ(to_string(result.error().code()), "address_in_use");
  EXPECT_EQ(result.error().message(), "cannot listen: Address already in use");
  EXPECT_FALSE(result);
  EXPECT_THROW(result.value(), std::runtime_error);
}

}  // namespace
}  // namespace msgr::test
