#pragma once

#include "msg/async/Stack.h"

namespace msgr {

/// The TCP stack, `async+posix`. Its sockets may outlive it, and it needs no drain().
Result<std::shared_ptr<NetworkStack>> make_posix_stack(const StackContext& context);

}  // namespace msgr
