#pragma once

#include <gtest/gtest.h>

#include <mutex>
#include <string>
#include <vector>

#include "msg/auth/AuthRegistry.h"
#include "test/msgr/tools/Process.h"

namespace msgr::test {

/// For EXPECT_TRUE; shows both texts on failure.
testing::AssertionResult mentions(std::string_view text, std::string_view part);

/// Keyring files in a folder of their own.
class Keyrings {
 public:
  /// Makes the file, or adds to it, with new keys. Returns its path.
  std::string generate(std::string_view file, const Words& names) const;
  /// Makes a file with some of the keys of the one at `from`.
  std::string copy(const std::string& from, std::string_view file, const Words& names) const;
  /// Replaces the file's text, in place and with mode 0600.
  std::string write(std::string_view file, std::string_view text) const;
  std::string path(std::string_view file) const { return folder_.path(file); }

 private:
  TempFolder folder_;
};

class CapturedLog {
 public:
  LogSink sink();
  std::string text() const;
  size_t lines() const;

 private:
  mutable std::mutex mutex_;
  std::string text_;
};

/// `name` is also the name to authenticate as. `options` is as for test_config().
MessengerOptions options_for(const std::string& name, const std::string& options = {});

/// The answer of an exchange that gives it at once.
AuthStep step_now(AuthExchange& exchange, std::string_view payload, bool peer_done = false);

}  // namespace msgr::test
