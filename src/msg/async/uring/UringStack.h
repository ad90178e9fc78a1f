#pragma once

#include "msg/async/Stack.h"
#include "msg/async/uring/Tuning.h"

namespace msgr {

/// TCP through io_uring, `async+uring`. Fails, with the cause, where this process cannot use
/// io_uring. To find that out it opens a ring, and closes it again.
Result<std::shared_ptr<NetworkStack>> make_uring_stack(const StackContext& context);

/// Likewise, for tests.
Result<std::shared_ptr<NetworkStack>> make_tuned_uring_stack(const StackContext& context,
                                                             const uring::Tuning& tuning);

}  // namespace msgr
