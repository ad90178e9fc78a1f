#pragma once

#include "msg/async/Stack.h"

namespace msgr {

/// `async+auto`: for each connection, the first stack of `ms_async_auto_stacks` that works. It
/// makes its own instances of them, from `context.stacks`. Its sockets must be destroyed before
/// drain().
Result<std::shared_ptr<NetworkStack>> make_auto_stack(const StackContext& context);

}  // namespace msgr
