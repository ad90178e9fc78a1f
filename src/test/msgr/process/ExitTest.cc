// No way of ending the process crashes or hangs. `--gtest_repeat` makes a long run of it.

#include "msg/auth/Keyring.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

class ExitingProgram : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    add_key(folder_.path("keyring"), "osd.0").check();
    add_key(folder_.path("keyring"), "client.admin").check();
  }

  void expect_own_status(const std::string& holder, bool openssl_first) const {
    Words words = {MSGR_EXITING_PROGRAM,
                   stack_under_test(),
                   test_ip().to_string(),
                   folder_.path("keyring"),
                   holder,
                   GetParam()};
    Words environment = {"TSAN_OPTIONS=atexit_sleep_ms=0"};
    if (openssl_first) {
      words.emplace_back("openssl-first");
      // OpenSSL's exit handler forgets what it holds for other threads.
      environment.emplace_back("LSAN_OPTIONS=detect_leaks=0");
    }
    const Finished finished = run(words, {.environment = environment});
    EXPECT_EQ(finished.status, 7) << holder << ": " << finished;
  }

 private:
  TempFolder folder_;
};

TEST_P(ExitingProgram, EndsWithItsOwnStatus) {
  for (const char* holder : {"global", "owner", "joiner", "leaked"}) {
    expect_own_status(holder, false);
  }
}

TEST_P(ExitingProgram, OutlivesTheExitHandlerOfAnOpenSslThatItStartedItself) {
  for (const char* holder : {"global", "leaked"}) {
    expect_own_status(holder, true);
  }
}

INSTANTIATE_TEST_SUITE_P(Ending, ExitingProgram,
                         testing::Values("main", "quick_exit", "thread", "dispatch", "worker",
                                         "workers"),
                         [](const auto& ending) { return std::string(ending.param); });

}  // namespace
}  // namespace msgr::test
