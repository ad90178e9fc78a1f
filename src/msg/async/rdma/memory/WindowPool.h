#pragma once

#include <optional>
#include <vector>

#include "msg/async/rdma/device/SlowCommands.h"

namespace msgr::rdma {

/// The unbound memory windows of one worker on one device. Allocating or freeing a window is a slow
/// command on a card, so the device's thread does both. The pool is empty until it is first asked,
/// and from then on is refilled before it runs out.
class WindowPool {
 public:
  /// So many stay through idle times.
  static constexpr size_t kReserve = 8;
  static constexpr size_t kMaxIdle = 256;

  WindowPool(Device& device, Worker& worker) : device_(device), worker_(worker) {}
  WindowPool(const WindowPool&) = delete;
  WindowPool& operator=(const WindowPool&) = delete;

  /// Null if there is none. Unless error() is set, more are then on their way.
  Owned<ibv_mw> take();
  /// The window must not be bound, and its `rkey` must be the key that it was last bound with.
  void give_back(Owned<ibv_mw> window);
  /// Why the last refill failed. The next is not tried until trim() has been called.
  const Error& error() const { return error_; }

  /// Schedules `wake` once, when the refill has ended.
  void await_refill(Deferred& wake);
  void stop_waiting(Deferred& wake) { std::erase(waiting_, &wake); }

  /// Frees the windows, beyond the reserve, that have not been needed since the last call.
  void trim();
  /// Frees them all. Call it while nobody waits, and before unsubscribing from the device.
  void clear();

 private:
  using Windows = std::vector<Owned<ibv_mw>>;
  struct Refill {
    Windows windows;
    Error error;
  };

  static Refill allocate(Device& device, size_t count);
  void on_refilled(Refill refill);
  void free_idle(size_t count);

  Device& device_;
  Worker& worker_;
  std::optional<SlowCommands> refill_;  // Set while one is under way.
  Windows idle_;
  size_t fewest_idle_ = 0;  // Since trim().
  size_t refill_size_ = kReserve;
  Error error_;
  std::vector<Deferred*> waiting_;
};

}  // namespace msgr::rdma
