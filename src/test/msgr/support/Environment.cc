#include "test/msgr/support/Environment.h"

#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace msgr::test {
namespace {

std::string variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

}  // namespace

std::string stack_under_test() { return variable("MSGR_TEST_STACK", "async+posix"); }

Config test_config(std::string_view options) {
  std::istringstream words("ms_type=" + stack_under_test() + " " +
                           variable("MSGR_TEST_OPTIONS", "") + " " + std::string(options));
  Config config;
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    if (const Error error = config.set(word.substr(0, equals), word.substr(equals + 1))) {
      throw std::invalid_argument(error.message());
    }
  }
  return config;
}

SocketAddress test_ip() { return *SocketAddress::parse(variable("MSGR_TEST_IP", "127.0.0.1")); }
SocketAddress test_ip6() { return *SocketAddress::parse(variable("MSGR_TEST_IP6", "::1")); }

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  std::chrono::microseconds pause(50);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(pause);
    pause = std::min(pause * 2, std::chrono::microseconds(5000));
  }
  return true;
}

}  // namespace msgr::test
