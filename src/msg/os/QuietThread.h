#pragma once

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "msg/Error.h"
#include "msg/os/ExitHalt.h"

namespace msgr {

/// While it lives, new threads start with the signals blocked that belong to the application.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    // Blocking a fault would only kill the process without its crash handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
      sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

/// Starts a thread that takes none of the application's signals, and on which exit() is safe.
template <typename Body>
Result<std::thread> start_quiet_thread(const char* name, Body body) {
  try {
    const SignalsBlocked blocked;
    std::thread thread([body = std::move(body)]() mutable {
      ExitHalt::watch_this_thread(true);
      body();
      ExitHalt::watch_this_thread(false);
    });
    pthread_setname_np(thread.native_handle(), name);
    return thread;
  } catch (const std::system_error& failure) {
    return Error(Errc::no_resources, std::string("cannot start the thread ") + name + ": " +
                                         failure.code().message() +
                                         "; raise the limit on processes");
  }
}

}  // namespace msgr
