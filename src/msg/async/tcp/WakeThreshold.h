#pragma once

#include <memory>

#include "msg/async/Worker.h"
#include "msg/os/SocketHandle.h"

namespace msgr {

/// Lets the worker sleep while a long destination's bytes gather in the kernel (SO_RCVLOWAT).
/// Otherwise a reader that keeps up is woken for every few packets, which can cost more than
/// copying them. Bytes wait only briefly, so a slow peer's progress is still seen. It belongs to
/// the worker.
class WakeThreshold {
 public:
  /// With a shorter destination, reading would overlap too little with sending.
  static constexpr size_t kLeastDestinationBytes = size_t{2} << 20U;

  /// `socket` must outlive it.
  WakeThreshold(Worker& worker, const SocketHandle& socket);

  /// Call it after each read, with what is still missing of the destination.
  void await(size_t missing_bytes);

  /// False on a long path, where bytes that wait would take up a window that is needed in flight.
  static bool suits(const SocketHandle& socket);

 private:
  void set(int bytes);

  Worker& worker_;
  const SocketHandle& socket_;
  const std::unique_ptr<Timer> timer_;  // Set while `bytes_` is above 1.
  int bytes_ = 1;
};

}  // namespace msgr
