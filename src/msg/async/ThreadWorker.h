#pragma once

#include <memory>
#include <optional>
#include <string>

#include "msg/async/Worker.h"

namespace msgr {

struct ThreadWorkerOptions {
  /// The thread's name, of which Linux keeps 15 bytes.
  std::string name = "msgr-worker";
  /// The core to pin the thread to.
  std::optional<unsigned> core{};
  /// How long to spin after the last work before sleeping.
  Duration polling{};
};

/// A Worker with a thread of its own. The thread blocks every signal but those that a fault raises,
/// such as SIGSEGV. Before start() there is no thread and no descriptor, and posted tasks wait.
class MSGR_API ThreadWorker : public Worker {
 public:
  static std::shared_ptr<ThreadWorker> create(ThreadWorkerOptions options = {});

  virtual Error start() = 0;
  /// Runs what was posted before the call, then ends and joins the thread. Call it from another
  /// thread, once every handle has been destroyed. The destructor calls it too.
  virtual void stop() = 0;
};

}  // namespace msgr
