#include "test/msgr/support/Environment.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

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

/// A socket bound to `address`, or -1.
int bound_socket(const sockaddr* address, socklen_t length) {
  const int descriptor = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor >= 0 && bind(descriptor, address, length) != 0) {
    close(descriptor);
    return -1;
  }
  return descriptor;
}

/// The claim is an abstract Unix socket, which stays open until the process ends.
bool claim_port(uint16_t port) {
  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  ("msgr-test-port-" + std::to_string(port)).copy(&name.sun_path[1], sizeof name.sun_path - 1);
  return bound_socket(reinterpret_cast<const sockaddr*>(&name), sizeof name) >= 0;
}

bool is_free(const SocketAddress& address) {
  const int probe = bound_socket(address.native(), address.native_length());
  return probe >= 0 && close(probe) == 0;
}

}  // namespace

std::string stack_under_test() { return variable("MSGR_TEST_STACK", "async+posix"); }

Config test_config(std::string_view options, const OptionTable& table) {
  std::istringstream words("ms_type=" + stack_under_test() + " " +
                           variable("MSGR_TEST_OPTIONS", "") + " " + std::string(options));
  Config config(table);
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

SocketAddress private_test_address() {
  // Below the ports that Linux hands out.
  for (uint16_t port = 20'000; port < 30'000; ++port) {
    // A probe of a port that another test has claimed could make that test's bind fail.
    if (claim_port(port) && is_free(test_ip().with_port(port))) {
      return test_ip().with_port(port);
    }
  }
  throw std::runtime_error("no port from 20000 to 29999 is free on " + test_ip().host());
}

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
