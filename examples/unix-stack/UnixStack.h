#pragma once

#include <msg/async/Stack.h>

namespace unix_stack {

/// Declares the stack's option. The Config of the WorkerPool must be made with this table.
msgr::OptionTable options();

/// A stack over Unix-domain sockets, for daemons on one host. An address such as 127.0.0.1:3300
/// stands for the abstract socket "msgr/127.0.0.1:3300". As with a TCP port, any process of the
/// network namespace can reach it.
///
/// It is also a candidate for `async+auto`, with `ms_async_auto_stacks = unix posix`. The address
/// is then a real TCP port, and peers that lack the stack or are on another host use TCP.
msgr::Result<std::shared_ptr<msgr::NetworkStack>> make_stack(const msgr::StackContext& context);

}  // namespace unix_stack
