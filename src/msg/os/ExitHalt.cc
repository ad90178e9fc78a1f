#include "msg/os/ExitHalt.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

namespace msgr {
namespace {

/// A callback may be waiting for a lock that the exiting one holds, and so never return.
constexpr std::chrono::seconds kLongestHaltWait{2};

struct HaltRegistry {
  std::mutex mutex;
  std::set<const ExitHalt*> threads;
  std::vector<std::shared_ptr<void>> kept;
};

std::atomic<bool> halt_has_happened = false;
std::atomic<bool> halt_is_complete = false;
thread_local bool halt_happened_here = false;
thread_local bool exit_is_watched = false;

/// Never destroyed, since it is used during exit.
HaltRegistry& halt_registry() {
  static HaltRegistry* const registry = [] {
    pthread_atfork([] { halt_registry().mutex.lock(); }, [] { halt_registry().mutex.unlock(); },
                   [] {
                     exit_is_watched = false;
                     halt_registry().threads.clear();  // The child has none of them.
                     halt_registry().mutex.unlock();
                   });
    return new HaltRegistry;
  }();
  return *registry;
}

[[noreturn]] void halt_this_thread() {
  while (true) {
    pause();
  }
}

}  // namespace

/// exit() destroys the calling thread's thread-local objects before any global.
struct ExitHalt::Sentinel {
  ~Sentinel() {
    if (exit_is_watched) {
      halt_other_threads();
    }
  }
};

ExitHalt::ExitHalt(Callback<void(Task)> post) : post_(std::move(post)) {
  const std::lock_guard lock(halt_registry().mutex);
  halt_registry().threads.insert(this);
}

ExitHalt::~ExitHalt() {
  const std::lock_guard lock(halt_registry().mutex);
  halt_registry().threads.erase(this);
}

void ExitHalt::watch_this_thread(bool watch) {
  static thread_local const Sentinel sentinel;
  exit_is_watched = watch;
}

bool ExitHalt::forbids_waiting() {
  return halt_happened_here || (halt_is_complete && gettid() != getpid());
}

void ExitHalt::keep(std::shared_ptr<void> object) {
  const std::lock_guard lock(halt_registry().mutex);
  halt_registry().kept.push_back(std::move(object));
}

void ExitHalt::halt_other_threads() {
  static std::atomic<int> running = 0;
  --running;  // This thread never comes to its task.
  if (halt_has_happened.exchange(true)) {
    halt_this_thread();  // Callbacks on two threads called exit(), and only one may go on with it.
  }
  halt_happened_here = true;
  {
    const std::lock_guard lock(halt_registry().mutex);
    for (const ExitHalt* thread : halt_registry().threads) {
      ++running;
      // It counts down when the task runs, and also when it is dropped.
      std::shared_ptr<void> token(nullptr, [](void* /*none*/) { --running; });
      thread->post_([token = std::move(token)]() mutable {
        token.reset();
        halt_this_thread();
      });
    }
  }
  const auto deadline = std::chrono::steady_clock::now() + kLongestHaltWait;
  while (running > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  halt_is_complete = true;
}

}  // namespace msgr
