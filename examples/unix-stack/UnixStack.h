#pragma once

#include <msg/async/Stack.h>

namespace unix_stack {

/// A stack over Unix-domain sockets, for daemons on one host. An address such as 127.0.0.1:3300
/// stands for the abstract socket "msgr/127.0.0.1:3300". As with a TCP port, any process of the
/// network namespace can reach it.
msgr::Result<std::shared_ptr<msgr::NetworkStack>> make_stack(const msgr::StackContext& context);

}  // namespace unix_stack
