#pragma once

#include "msg/async/Stack.h"

namespace msgr {

/// `async+rdma`: RDMA or an error. It is also a candidate for `async+auto`. Its sockets must be
/// destroyed before drain().
Result<std::shared_ptr<NetworkStack>> make_rdma_stack(const StackContext& context);

}  // namespace msgr
