#pragma once

#include <sys/types.h>

#include <memory>

#include "msg/Callback.h"

namespace msgr::rdma {

/// Runs a device's slow commands, such as registering memory, so that no worker waits for them.
/// The thread starts with the first task, and ends when it has had none for a while. Thread-safe.
class DeviceThread {
 public:
  DeviceThread();
  DeviceThread(const DeviceThread&) = delete;
  DeviceThread& operator=(const DeviceThread&) = delete;
  /// Waits for the tasks that are left, unless one of them is the caller.
  ~DeviceThread();

  /// Runs and then destroys `task`, after those posted before it. If no thread can be started, the
  /// caller does that. In a forked child the task is neither run nor destroyed.
  void post(Task task);
  /// Whether every task has been run and destroyed.
  bool is_idle() const;

 private:
  struct State;

  const pid_t process_;
  std::shared_ptr<State> state_;  // Shared with the thread, whose task may destroy this object.
};

}  // namespace msgr::rdma
