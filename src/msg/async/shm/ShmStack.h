#pragma once

#include "msg/async/Stack.h"

namespace msgr {

/// `async+shm`: rings in shared memory, between processes on one host.
Result<std::shared_ptr<NetworkStack>> make_shm_stack(const StackContext& context);

}  // namespace msgr
