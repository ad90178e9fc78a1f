#include "msg/os/OpenSslUse.h"

#include <openssl/crypto.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

namespace msgr {
namespace {

/// A use takes a millisecond, unless it is stuck in the application's log sink.
constexpr std::chrono::seconds kLongestOpenSslUse{5};

std::atomic<bool> openssl_closed = false;
std::atomic<int> openssl_uses = 0;
thread_local int own_openssl_uses = 0;

void end_openssl_uses() {
  openssl_closed = true;
  const auto deadline = std::chrono::steady_clock::now() + kLongestOpenSslUse;
  while (openssl_uses > own_openssl_uses && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

/// If the application used OpenSSL first, it is too late to decline OpenSSL's exit handler. Ours
/// is registered after that one, and so runs before it.
void register_exit_handler() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  std::atexit(end_openssl_uses);
  pthread_atfork(nullptr, nullptr, [] { openssl_uses = own_openssl_uses; });
}

}  // namespace

OpenSslUse::OpenSslUse() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_exit_handler);
  ++own_openssl_uses;
  ++openssl_uses;
  allowed_ = !openssl_closed;
}

OpenSslUse::~OpenSslUse() {
  --openssl_uses;
  --own_openssl_uses;
}

}  // namespace msgr
