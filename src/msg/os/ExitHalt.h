#pragma once

#include <memory>

#include "msg/Callback.h"

namespace msgr {

/// Makes it safe to call exit() in a callback. The globals are then destroyed on one of the
/// library's threads, where a global messenger cannot stop, since it would wait for that very
/// thread. So before the first global is destroyed, every other thread that runs callbacks is
/// halted for good between two callbacks, and destructors leave in place what those threads use.
///
/// Each ExitHalt object registers one thread to be halted.
class ExitHalt {
 public:
  /// `post` has that thread run a task, or drops the task if the thread has ended.
  explicit ExitHalt(Callback<void(Task)> post);
  ExitHalt(const ExitHalt&) = delete;
  ExitHalt& operator=(const ExitHalt&) = delete;
  ~ExitHalt();

  /// Whether exit() on the calling thread halts the others. Turn it off before the thread ends.
  static void watch_this_thread(bool watch);

  /// True if threads have been halted and the caller must not wait for them, because a global's
  /// destructor may be joining the caller. It is false on the main thread unless that one called
  /// exit(): if it went on, it would call exit() a second time.
  static bool forbids_waiting();
  /// Never destroys `object`, and leak checkers do not report it.
  static void keep(std::shared_ptr<void> object);

 private:
  struct Sentinel;
  static void halt_other_threads();

  const Callback<void(Task)> post_;
};

}  // namespace msgr
