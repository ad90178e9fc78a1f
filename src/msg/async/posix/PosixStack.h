#pragma once

#include "msg/async/Stack.h"

namespace msgr {

/// The TCP stack, `async+posix`. Its sockets may outlive it, and it needs no drain().
Result<std::shared_ptr<NetworkStack>> make_posix_stack(const StackContext& context);

/// The same in place of something faster: its sockets give `reason` as their `stack_reason`.
Result<std::shared_ptr<NetworkStack>> make_posix_fallback(const StackContext& context,
                                                          std::string reason);

}  // namespace msgr
