#pragma once

#include <memory>
#include <optional>
#include <string>

#include "msg/async/Worker.h"

namespace msgr {

struct ThreadWorkerOptions {
  std::string name = "msgr-worker";
  std::optional<unsigned> core{};
  /// How long to spin after the last work before sleeping.
  Duration polling{};
};

/// A Worker with a thread of its own, which blocks all signals but faults. It has neither the
/// thread nor a descriptor before start(); tasks that are posted earlier wait.
class MSGR_API ThreadWorker : public Worker {
 public:
  static std::shared_ptr<ThreadWorker> create(ThreadWorkerOptions options = {});

  virtual Error start() = 0;
  /// Runs what was posted before the call, then ends and joins the thread. Not from the worker
  /// itself, and only once every handle is destroyed. The destructor calls it too.
  virtual void stop() = 0;
};

}  // namespace msgr
