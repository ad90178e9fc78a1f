#pragma once

#include <atomic>
#include <memory>

#include "msg/Callback.h"
#include "msg/os/QuietThread.h"

namespace msgr::shm {

/// Runs the few calls that a stranger can make wait for ever, such as closing a descriptor that it
/// has passed, each on a thread of its own. Nobody waits for those threads. Copies share one count.
class Errands {
 public:
  /// So many are under way that nothing should be started which could lead to more.
  bool is_congested() const { return *under_way_ >= kMostUnderWay; }

  /// Any thread. Returns false, having destroyed `task` here, if there is no thread to be had.
  bool run(Task task) const {
    ++*under_way_;
    Result<std::thread> thread =
        start_quiet_thread("msgr-shm", [task = std::move(task), under_way = under_way_]() mutable {
          std::exchange(task, {})();
          --*under_way;
        });
    if (thread) {
      thread->detach();
    } else {
      --*under_way_;
    }
    return static_cast<bool>(thread);
  }

 private:
  static constexpr int kMostUnderWay = 64;

  std::shared_ptr<std::atomic<int>> under_way_ = std::make_shared<std::atomic<int>>(0);
};

}  // namespace msgr::shm
