#pragma once

#include <optional>
#include <string>

#include "msg/Address.h"
#include "msg/Config.h"

namespace msgr::rdma {

enum class RoceChoice { prefer_v2, prefer_v1, only_v1, only_v2 };

/// The options that narrow the choice of device, port, GID and partition.
struct RouteFilter {
  std::string device{};
  unsigned port = 0;
  std::optional<unsigned> gid_index{};
  std::optional<SocketAddress> gid{};
  RoceChoice roce = RoceChoice::prefer_v2;
  std::optional<uint16_t> partition{};

  /// Whether the GID is chosen by hand, and not by a connection's IP address.
  bool names_gid() const { return gid_index || gid; }
};

/// The options that never change; docs/options.md describes them.
struct RdmaSettings {
  static Result<RdmaSettings> read(const Config& config);

  RouteFilter filter;
  uint8_t service_level = 0;
  uint8_t traffic_class = 0;
  uint8_t ack_timeout = 0;
  bool use_cm = false;
  bool use_srq = false;
  bool huge_pages = false;
  bool pools_set_by_hand = false;
  size_t buffer_bytes = 0;
  unsigned send_queue_depth = 0;
  size_t pull_bytes = 0;
  size_t staging_bytes = 0;
  size_t window_bytes = 0;
  bool use_bulk_queue_pair = false;
  Duration path_timeout{};
  Duration probe_interval{};
};

/// How far the pools may grow.
struct MemoryPlan {
  /// Fits the options into a locked-memory limit. Defaults shrink; sizes set by hand must fit.
  static Result<MemoryPlan> make(const Config& config, size_t workers,
                                 std::optional<uint64_t> limit_bytes);

  size_t receive_buffers = 0;  ///< For each worker and device.
  size_t send_buffers = 0;     ///< Likewise.
  uint64_t bulk_bytes = 0;

  bool operator==(const MemoryPlan&) const = default;
  uint64_t total_bytes(const Config& config, size_t workers) const;
};

/// Empty if unlimited.
std::optional<uint64_t> locked_memory_limit_bytes();

}  // namespace msgr::rdma
