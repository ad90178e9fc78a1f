#pragma once

#include <memory>

#include "msg/Callback.h"

namespace msgr {

/// Makes exit() safe in a callback. exit() then destroys the globals on one of the library's
/// threads, where a messenger cannot stop in good order, as it would wait for that thread. So
/// before the first global goes, every other thread that runs callbacks is halted for good between
/// two of them, and destructors leave in place what those threads use.
///
/// An object stands for one thread to halt.
class ExitHalt {
 public:
  /// `post` has that thread run a task, or drops the task if the thread has ended.
  explicit ExitHalt(Callback<void(Task)> post);
  ExitHalt(const ExitHalt&) = delete;
  ExitHalt& operator=(const ExitHalt&) = delete;
  ~ExitHalt();

  /// Whether exit() on the calling thread halts the others. Turn it off before the thread ends.
  static void watch_this_thread(bool watch);

  /// Whether threads have been halted, and the calling one must go on without them, since a
  /// global's destructor may join it. The main thread may not: it would call exit() a second time.
  static bool forbids_waiting();
  /// Never destroys `object`, and leak checkers do not report it.
  static void keep(std::shared_ptr<void> object);

 private:
  struct Sentinel;
  static void halt_other_threads();

  const Callback<void(Task)> post_;
};

}  // namespace msgr
