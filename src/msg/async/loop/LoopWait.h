#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "msg/async/Worker.h"

namespace msgr {

/// Helps a thread that blocks until the application's event loops have done something. It runs the
/// LoopWorkers that nobody else would run, and notices a loop that makes no progress.
class LoopWait {
 public:
  static constexpr std::chrono::seconds kPatience{1};

  explicit LoopWait(const std::vector<std::shared_ptr<Worker>>& workers);

  /// Runs the workers that the caller may borrow, or waits briefly for them to have work. Returns
  /// false, at once, if there are none.
  bool run_borrowed();
  /// The index of a worker that has left a task waiting for kPatience. Call it again and again.
  std::optional<size_t> find_stalled();

 private:
  struct Loop {
    std::shared_ptr<Worker> worker;
    std::shared_ptr<std::atomic<bool>> answered = std::make_shared<std::atomic<bool>>(true);
    TimePoint asked_at{};
  };

  std::vector<Loop> loops_;
};

/// Whether the caller is in a callback of `worker`, which can then do nothing until that returns.
bool is_in_callback_of(Worker& worker);

/// Keeps the LoopWorkers among `workers` in use while the result exists.
std::shared_ptr<void> keep_loops_in_use(const std::vector<std::shared_ptr<Worker>>& workers);

}  // namespace msgr
