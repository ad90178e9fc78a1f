#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "msg/Callback.h"
#include "msg/Error.h"
#include "msg/Time.h"

namespace msgr {

// A Timer, Deferred, Watch or PollHook is a handle: it is made, used and destroyed on its worker,
// and destroying it cancels its callback. A callback may destroy its own handle, as the last thing
// that it does.

/// Runs its task once for each set(), when the time has come, and never from within set(). Timers
/// that are set for future times run in the order of those times.
class MSGR_API Timer {
 public:
  virtual ~Timer() = default;
  /// Replaces any earlier setting. If `due` has passed, the task runs in the next loop turn.
  virtual void set(TimePoint due) = 0;
  virtual void cancel() = 0;
};

/// Runs its task once at the end of the loop turn, however often it was scheduled in that turn.
///
/// A task that another deferred task schedules runs in the same turn, unless it has run in that
/// turn already. Then it runs in the next one, and the worker does not sleep in between.
class MSGR_API Deferred {
 public:
  virtual ~Deferred() = default;
  /// Allocates nothing.
  virtual void schedule() = 0;
};

/// Waits for a descriptor, which must stay open until the Watch is destroyed.
///
/// Each want_readable() or want_writable() leads to one callback, once the descriptor is ready or
/// has failed. That holds too if it was ready before the call. Asking again before the callback
/// has come does nothing. A callback may come although the descriptor is not ready.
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
  /// Called in every loop turn. Does a bounded amount of work, and returns whether there was any.
  /// If there was, the worker takes another turn before it prepares to sleep.
  virtual bool poll() = 0;
  /// Called before the worker sleeps. It must arrange that new work wakes the worker through a
  /// watched descriptor, and then look for work once more. If it finds some it returns false, and
  /// the worker stays awake.
  virtual bool prepare_to_sleep() = 0;
};

/// One event loop. A turn runs the tasks that were posted, the watches that were ready and the
/// timers that were due when it began, and the pollers. Last it runs the deferred tasks.
///
/// Call a method on the worker itself, unless it says "Any thread".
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
  /// Fails if `descriptor` cannot be watched. A task that is never asked for may be empty.
  virtual Result<std::unique_ptr<Watch>> watch(int descriptor, Task on_readable,
                                               Task on_writable) = 0;
  /// `poller` must outlive the hook.
  virtual std::unique_ptr<PollHook> add_poller(Poller& poller) = 0;
};

}  // namespace msgr
