#pragma once

#include "msg/async/Stack.h"

namespace msgr {

/// `async+rdma`: RDMA or an error. Its sockets must be destroyed before drain().
Result<std::shared_ptr<NetworkStack>> make_rdma_stack(const StackContext& context);

/// `async+auto`: RDMA where both ends have it and the path works, and TCP otherwise, on one port.
Result<std::shared_ptr<NetworkStack>> make_auto_stack(const StackContext& context);

}  // namespace msgr
