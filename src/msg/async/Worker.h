#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "msg/Callback.h"
#include "msg/Error.h"
#include "msg/Time.h"

namespace msgr {

// The four kinds of handle below are made, used and destroyed on their worker. Destroying one
// cancels it. A callback may destroy its own handle, as the last thing that it does.

/// Runs its task once each time it comes due, never from within set().
class MSGR_API Timer {
 public:
  virtual ~Timer() = default;
  /// Replaces any earlier setting. A time in the past means the next loop turn.
  virtual void set(TimePoint due) = 0;
  virtual void cancel() = 0;
};

/// Runs its task once at the end of the loop turn, however often it was scheduled in that turn,
/// without allocating. The end of a turn also runs what other deferred tasks schedule, but each
/// task at most once: one that is scheduled again runs next turn, and the worker does not sleep.
class MSGR_API Deferred {
 public:
  virtual ~Deferred() = default;
  virtual void schedule() = 0;
};

/// Waits for a descriptor, which must stay open until the Watch is destroyed. Each request gives
/// one callback, as soon as the descriptor is ready or has failed, even if it already was.
/// Repeating a request that is pending does nothing. A callback may be spurious.
class MSGR_API Watch {
 public:
  virtual ~Watch() = default;
  virtual void want_readable() = 0;
  virtual void want_writable() = 0;
};

/// Keeps a Poller in its worker's loop.
class MSGR_API PollHook {
 public:
  virtual ~PollHook() = default;
};

/// A source of work that is checked without a system call, such as a completion queue.
class MSGR_API Poller {
 public:
  virtual ~Poller() = default;
  /// Called every loop turn. Does a bounded amount of work, and returns whether there was any.
  virtual bool poll() = 0;
  /// Called before the worker sleeps: arranges for a watched descriptor to wake it, then checks
  /// once more. Returns false if there was work after all, and the worker then stays awake.
  virtual bool prepare_to_sleep() = 0;
};

/// One event loop. A turn runs what was posted, ready or due when it began, and then the deferred
/// tasks. Only the methods that say so may be called from other threads.
class MSGR_API Worker {
 public:
  virtual ~Worker() = default;

  /// Any thread. Runs `task` in a later turn, after those posted before it. A worker that has
  /// stopped drops it.
  virtual void post(Task task) = 0;
  /// Any thread. Whether the caller is running on this worker.
  virtual bool is_current() const = 0;

  /// Any thread.
  virtual TimePoint now() const = 0;
  /// Any thread.
  virtual std::chrono::system_clock::time_point wall_clock() const = 0;
  /// Any thread. For cookies, nonces and jitter, not for keys.
  virtual uint64_t random() = 0;

  virtual std::unique_ptr<Timer> make_timer(Task task) = 0;
  virtual std::unique_ptr<Deferred> make_deferred(Task task) = 0;
  virtual Result<std::unique_ptr<Watch>> watch(int descriptor, Task on_readable,
                                               Task on_writable) = 0;
  /// `poller` must outlive the hook.
  virtual std::unique_ptr<PollHook> add_poller(Poller& poller) = 0;
};

}  // namespace msgr
