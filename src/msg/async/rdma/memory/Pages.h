#pragma once

#include <optional>

#include "msg/Buffer.h"

namespace msgr::rdma {

/// Whole pages straight from the kernel, or an empty Buffer. If they are unmapped while a device
/// still has them pinned, the kernel gives them to nobody else, which malloc() cannot promise.
Buffer map_pages(size_t size, bool huge);

/// Asks that pages which nobody has touched yet come from that NUMA node, if it has room. A policy
/// that the operator gave the process, as with numactl, comes first. A failure only costs speed.
void prefer_numa_node(MutableBytes pages, std::optional<unsigned> node);

}  // namespace msgr::rdma
