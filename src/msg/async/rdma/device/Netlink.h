#pragma once

// What the kernel says of this thread's network namespace.

#include <optional>
#include <string>

#include "msg/Error.h"
#include "msg/async/rdma/device/Topology.h"

namespace msgr::rdma {

Result<Interfaces> read_interfaces();

/// The index of the interface that a port is bound to, or 0 if this namespace has none. Empty if
/// the kernel cannot be asked, or does not know the device.
std::optional<unsigned> read_port_interface(const std::string& device, unsigned port);

}  // namespace msgr::rdma
