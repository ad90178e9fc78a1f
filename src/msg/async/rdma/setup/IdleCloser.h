#pragma once

#include <memory>
#include <vector>

#include "msg/async/Worker.h"
#include "msg/async/rdma/device/DeviceList.h"

namespace msgr::rdma {

/// Closes a stack's devices once none has been used or asked for during a whole tick. Some drivers
/// cannot remove a device while it is open. It works on one worker, and only while one is open.
class IdleCloser {
 public:
  /// Any thread, before any device is opened.
  IdleCloser(DeviceList& devices, Worker& worker);
  IdleCloser(const IdleCloser&) = delete;
  IdleCloser& operator=(const IdleCloser&) = delete;
  /// Any thread, after stop() if the worker has run. Closes the devices, which the application's
  /// buffers would otherwise keep open.
  ~IdleCloser();

  /// On the worker, before it stops.
  void stop();

 private:
  void start();
  void tick();
  bool release_if_idle();

  DeviceList& devices_;
  Worker& worker_;
  /// Posted tasks hold it weakly. Null once stopped.
  std::shared_ptr<IdleCloser*> self_ = std::make_shared<IdleCloser*>(this);
  std::unique_ptr<Timer> timer_;
  std::vector<std::shared_ptr<Device>> closing_;
};

}  // namespace msgr::rdma
