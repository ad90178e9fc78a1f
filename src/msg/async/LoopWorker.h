#pragma once

#include <memory>

#include "msg/async/Worker.h"

namespace msgr {

/// What an event loop can do for a LoopWorker beyond watching its descriptor. Any thread calls
/// these, and they must not call the worker.
class MSGR_API LoopDriver {
 public:
  virtual ~LoopDriver() = default;
  /// Has the loop call run_once() soon. It takes the place of a system call that would make the
  /// descriptor readable.
  virtual void wake() = 0;
  /// Whether the loop has stopped, or the caller is in one of its handlers. A messenger's
  /// destructor then does not wait for the loop, and runs the worker itself.
  virtual bool caller_may_run_worker() const { return false; }
};

struct LoopWorkerOptions {
  /// Only one thread calls run_once(), for as long as that thread lives. All its code then counts
  /// as being on the worker, so a send from one of your own handlers is queued directly.
  bool single_thread = false;
  std::shared_ptr<LoopDriver> driver{};
};

/// A Worker that runs within an event loop of the application's, and has no thread. Give it to
/// WorkerPoolOptions::workers, and call run_once() whenever descriptor() is readable.
class MSGR_API LoopWorker : public Worker {
 public:
  static Result<std::shared_ptr<LoopWorker>> create(LoopWorkerOptions options = {});

  /// Readable while run_once() has something to do, timers included. Watch it level-triggered, and
  /// never read or close it.
  virtual int descriptor() const = 0;
  /// Does a bounded amount of work, and waits for no event. Calls from several threads take turns.
  /// Throws std::logic_error in one of this worker's callbacks, and on a second thread under
  /// `single_thread`.
  virtual void run_once() = 0;

  /// Any thread. Whether the loop must go on: a messenger has started and not stopped, a pool's
  /// stacks are closing, or a result of keep_in_use() exists. A run_once() is due after a change.
  virtual bool in_use() const = 0;
  /// Any thread. For timers and watches of your own.
  virtual std::shared_ptr<void> keep_in_use() = 0;

  /// Any thread. Drops the tasks that are posted, now and from now on. Call it, if at all, once
  /// the worker is not in use.
  virtual void stop() = 0;

 private:
  friend class EpollWorker;
  LoopWorker() = default;
};

}  // namespace msgr
