#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

#include "msg/Buffer.h"
#include "msg/Error.h"

namespace msgr {

/// Detects that this process is a child that was forked after arm(). The check needs no system
/// call, because the kernel wipes a marked page in the child.
class ForkGuard {
 public:
  ForkGuard() = default;
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard() {
    if (page_ != nullptr) {
      munmap(page_, kPageBytes);
    }
  }

  /// Call it only once.
  void arm() {
    void* page =
        mmap(nullptr, kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED && madvise(page, kPageBytes, MADV_WIPEONFORK) == 0) {
      page_ = static_cast<char*>(page);
      *page_ = 1;
    } else if (page != MAP_FAILED) {
      munmap(page, kPageBytes);
    }
    armed_in_.store(getpid(), std::memory_order_release);
  }

  bool in_child() const {
    const pid_t parent = armed_in_.load(std::memory_order_acquire);
    return parent != 0 && (page_ != nullptr ? *page_ == 0 : getpid() != parent);
  }

  static Error error() {
    return {Errc::forked,
            "this process was forked after the messenger started, and has none of its threads; "
            "fork before start(), or create a new messenger here"};
  }

 private:
  char* page_ = nullptr;
  std::atomic<pid_t> armed_in_ = 0;
};

}  // namespace msgr
