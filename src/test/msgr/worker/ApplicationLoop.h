#pragma once

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "msg/async/LoopWorker.h"

namespace msgr::test {

/// An application's event loop with a worker on it, behind which tests need not compile Asio.
class ApplicationLoop {
 public:
  virtual ~ApplicationLoop() = default;
  /// Waits up to 10 ms for an event, and handles it.
  virtual void step() = 0;
  /// Returns when the worker is no longer in use.
  virtual void run() = 0;
  /// Runs `handler` on the calling thread, as one of the application's own handlers.
  virtual void in_handler(const std::function<void()>& handler) = 0;

  /// Throws if `condition` does not come to hold.
  void run_until(const std::function<bool()>& condition);

  std::shared_ptr<LoopWorker> worker;
};

/// A loop around poll(2).
std::unique_ptr<ApplicationLoop> make_poll_loop(bool single_thread);
/// An io_context.
std::unique_ptr<ApplicationLoop> make_asio_loop(bool single_thread);

struct LoopKind {
  std::string name;
  std::unique_ptr<ApplicationLoop> (*make)(bool single_thread);
};

inline std::vector<LoopKind> loop_kinds() {
  return {{"poll", make_poll_loop}, {"asio", make_asio_loop}};
}

inline std::ostream& operator<<(std::ostream& out, const LoopKind& kind) {
  return out << kind.name;
}

}  // namespace msgr::test
