#pragma once

#include <memory>

#include "msg/async/Stack.h"

namespace msgr {

/// Wraps `inner` in a stack that breaks and delays its sockets as the `ms_inject_*` options say,
/// or returns it as it is if they ask for nothing. The wrapper needs no drain() of its own.
Result<std::shared_ptr<NetworkStack>> with_fault_injection(std::shared_ptr<NetworkStack> inner,
                                                           const Config& config);

}  // namespace msgr
