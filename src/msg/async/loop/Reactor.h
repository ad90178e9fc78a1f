#pragma once

#include <memory>

#include "msg/async/Worker.h"

namespace msgr {

/// The part of a ThreadWorker that waits in the kernel, and the only one that knows Asio. All but
/// create() and wake() are for the worker's thread.
class Reactor {
 public:
  static Result<std::shared_ptr<Reactor>> create();
  virtual ~Reactor() = default;

  virtual Result<std::unique_ptr<Watch>> watch(int descriptor, Task on_readable,
                                               Task on_writable) = 0;

  /// Notes which watches are ready, without waiting, and returns whether any is.
  virtual bool check() = 0;
  /// The same, but waits for a watch, for wake() or for `deadline`. It may return early.
  virtual void sleep_until(TimePoint deadline) = 0;
  /// Ends the current sleep, or else the next.
  virtual void wake() = 0;

  /// Calls the watches that were noted, and returns whether there were any.
  virtual bool run_ready() = 0;
};

}  // namespace msgr
