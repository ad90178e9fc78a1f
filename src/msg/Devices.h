#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "msg/Export.h"

namespace msgr {

/// What is wrong and how to fix it, one sentence each. It converts to true if something is wrong.
struct Problem {
  std::string cause{};
  std::string remedy{};

  explicit operator bool() const { return !cause.empty(); }
};

struct DeviceAddress {
  std::string ip{};
  std::string interface{};
  /// `RoCE v2`, `RoCE v1`, `InfiniBand` or `iWARP`.
  std::string protocol{};
  unsigned gid_index = 0;
};

struct DevicePort {
  unsigned number = 0;  ///< From 1.
  /// `active`, `down`, `initializing`, `armed` or `unknown`.
  std::string state{};
  /// `Ethernet` or `InfiniBand`.
  std::string link_layer{};
  unsigned mtu_bytes = 0;
  unsigned lid = 0;  ///< Only on InfiniBand.
  std::vector<DeviceAddress> addresses{};
  /// Why no connection can use the port.
  Problem problem{};
};

struct DeviceInfo {
  std::string name{};
  bool has_shared_receive_queues = false;
  /// If false, bulk data is copied, and one-sided access is carried in frames instead of being done
  /// by the device.
  bool has_memory_windows = false;
  std::vector<DevicePort> ports{};
  /// Why the device cannot be opened.
  Problem problem{};
};

struct DeviceReport {
  std::vector<DeviceInfo> devices{};
  /// `ulimit -l`, in bytes; empty if unlimited.
  std::optional<uint64_t> locked_memory_limit_bytes{};
  /// Set if that limit is less than the memory that the default options may pin.
  Problem locked_memory_problem{};
  /// Set if no port is usable, or this build has no RDMA.
  Problem problem{};
};

/// What one end of an RDMA connection works with: what its device granted, and what the two ends
/// agreed on.
struct RdmaInfo {
  std::string device{};
  unsigned port = 0;
  std::string protocol{};  ///< As in DeviceAddress.
  unsigned gid_index = 0;
  unsigned mtu_bytes = 0;     ///< That of the port which has the smaller one.
  unsigned inline_bytes = 0;  ///< The longest SEND that is posted inline.
  unsigned send_sges = 0;     ///< The most pieces that a SEND is gathered from.
  unsigned send_bytes = 0;    ///< The longest SEND into the peer's receive buffers.
  unsigned send_queue_depth = 0;
  unsigned read_depth = 0;  ///< READs in flight.
  bool uses_shared_receive_queue = false;
  bool has_memory_windows = false;
  bool uses_rdma_cm = false;
  bool uses_bulk_queue_pair = false;  ///< Both ends offer one, and it opens when it is needed.
};

/// The RDMA devices of this host, as a messenger would find them. It leaves none open.
MSGR_API DeviceReport list_devices();

}  // namespace msgr
