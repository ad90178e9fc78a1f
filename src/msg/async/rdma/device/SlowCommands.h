#pragma once

#include <memory>
#include <utility>

#include "msg/async/Worker.h"
#include "msg/async/rdma/device/Device.h"

namespace msgr::rdma {

/// Lets an object on a worker run commands on the device's thread, and get their results back. It
/// is made, used and destroyed on that worker, by a subscriber of the device. The device stays open
/// until the commands have run.
class SlowCommands {
 public:
  SlowCommands(Device& device, Worker& worker);
  SlowCommands(const SlowCommands&) = delete;
  SlowCommands& operator=(const SlowCommands&) = delete;
  /// No `done` is called afterwards. Results that nobody took are destroyed on the device's thread.
  ~SlowCommands();

  /// Calls `command()` on the device's thread, and `done(result)` on the worker in a later turn.
  /// `command` may outlive this object, and so must not refer to its owner. `done` may.
  template <typename Command, typename Done>
  void run(Command command, Done done) {
    device_.run_in_background([mailbox = mailbox_, command = std::move(command),
                               done = std::move(done)]() mutable {
      deliver(mailbox,
              [result = command(), done = std::move(done)]() mutable { done(std::move(result)); });
    });
  }

  /// Destroys `object` on the device's thread.
  template <typename Object>
  void discard(Object object) {
    device_.run_in_background([object = std::move(object)] {});
  }

 private:
  struct Mailbox;

  static void deliver(const std::shared_ptr<Mailbox>& mailbox, Task result);

  Device& device_;
  const std::shared_ptr<Mailbox> mailbox_;
};

}  // namespace msgr::rdma
