#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "msg/Devices.h"

namespace msgr::tool {

/// By the driver's own names. They count different events, so their sum means nothing.
using PortCounters = std::map<std::string, uint64_t>;

/// The counters of the connection's port that tell of packets sent again. Empty if the driver has
/// none, or the connection does not use RDMA. It may wait for the card's firmware.
PortCounters read_retransmissions(const std::optional<RdmaInfo>& rdma,
                                  const std::string& sysfs = "/sys/class/infiniband");
/// Leaves out a counter that has wrapped or was reset.
PortCounters growth(const PortCounters& before, const PortCounters& after);

}  // namespace msgr::tool
