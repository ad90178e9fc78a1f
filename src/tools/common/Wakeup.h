#pragma once

#include <optional>

#include "msg/Time.h"

namespace msgr::tool {

/// Lets the main thread sleep until another thread or a signal wakes it. From its construction on,
/// SIGINT and SIGTERM no longer end the process, so make it before any other thread.
class Wakeup {
 public:
  Wakeup();
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;
  ~Wakeup();

  /// For any thread.
  void wake() const;
  /// Returns false once SIGINT or SIGTERM has arrived.
  bool sleep(std::optional<Duration> longest = {}) const;

 private:
  int signals_;
  int wake_ups_;
};

}  // namespace msgr::tool
