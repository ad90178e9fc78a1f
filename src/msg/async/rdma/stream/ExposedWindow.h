#pragma once

#include <mutex>

#include "msg/async/rdma/device/Device.h"

namespace msgr::rdma {

/// What the device holds for one exposed range: a window, and perhaps a region of its own under it.
/// The device's thread runs the slow commands. A worker that is about to destroy the queue pair
/// cannot wait for their turn, and calls free() itself; whatever comes later then does nothing.
class ExposedWindow {
 public:
  /// Soft-RoCE checks a packet's window, takes a reference to the region under it, and copies
  /// later. Only deregistering the region waits for that copy. It also checks no bounds but the
  /// region's.
  static bool needs_own_region(const Device& device) {
    return device.limits().vendor_id == Device::kSoftRoceVendor;
  }

  ExposedWindow(Device& device, Owned<ibv_mw> window)
      : device_(device), window_(std::move(window)) {}

  // For the worker, until it has asked for free().
  ibv_mw* get() const { return window_.get(); }
  Owned<ibv_mw> take_unbound() { return std::move(window_); }

  /// The caller keeps `memory` until free() has returned.
  Result<ibv_mr*> register_region(MutableBytes memory);
  /// Returns false if the peer may still be able to reach the memory.
  bool free();

 private:
  Device& device_;
  std::mutex mutex_;
  Owned<ibv_mw> window_;
  ibv_mr* region_ = nullptr;
  bool stuck_ = false;
};

}  // namespace msgr::rdma
