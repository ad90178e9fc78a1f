#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "msg/async/Worker.h"

namespace msgr::monitoring {

/// Posts tasks to workers, to see whether their loops still run. For one thread.
class WorkerProbes {
 public:
  explicit WorkerProbes(const std::vector<std::shared_ptr<Worker>>& workers) {
    for (const std::shared_ptr<Worker>& worker : workers) {
      probes_.push_back({worker});
    }
  }

  /// How long each worker has left an earlier call's task waiting. It waits for no answer.
  std::vector<Duration> probe() {
    const TimePoint now = std::chrono::steady_clock::now();
    std::vector<Duration> unresponsive;
    for (Probe& each : probes_) {
      if (!each.pending->exchange(true)) {
        each.posted = now;
        each.worker->post([pending = each.pending] { *pending = false; });
      }
      unresponsive.push_back(now - each.posted);
    }
    return unresponsive;
  }

 private:
  struct Probe {
    std::shared_ptr<Worker> worker;
    std::shared_ptr<std::atomic<bool>> pending = std::make_shared<std::atomic<bool>>(false);
    TimePoint posted{};
  };

  std::vector<Probe> probes_;
};

}  // namespace msgr::monitoring
