#pragma once

#include <memory>

#include "msg/Error.h"
#include "msg/os/ExitHalt.h"

namespace msgr {

/// Keeps exit() from freeing OpenSSL's global state during a call that needs it. Workers run on
/// while the process exits, and a messenger in a global is destroyed after OpenSSL's exit handler.
///
/// Hold one around each call that looks up an algorithm, draws random bytes, or makes or frees an
/// object. A cipher that is set up already owns all that it needs. Any thread; they may nest.
class OpenSslUse {
 public:
  OpenSslUse();
  OpenSslUse(const OpenSslUse&) = delete;
  OpenSslUse& operator=(const OpenSslUse&) = delete;
  ~OpenSslUse();

  /// False once the process is exiting. Then do not call OpenSSL.
  explicit operator bool() const { return allowed_; }

  /// Calls `free(object)`. If the process is exiting, it leaves the object allocated instead.
  template <typename Object>
  static void release(Object* object, void (*free)(Object*)) {
    if (const OpenSslUse use; use) {
      free(object);
    } else {
      ExitHalt::keep(std::shared_ptr<void>(std::shared_ptr<void>(), object));
    }
  }

  static Error refusal() { return {Errc::closed, "the process is exiting"}; }

 private:
  bool allowed_ = false;
};

}  // namespace msgr
