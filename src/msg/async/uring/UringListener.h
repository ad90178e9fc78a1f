#pragma once

#include "msg/async/tcp/TcpListener.h"
#include "msg/async/uring/UringContext.h"

namespace msgr::uring {

/// A listening TCP socket, served by a multishot accept.
Result<std::unique_ptr<ServerSocket>> listen_with_uring(std::shared_ptr<UringContext> context,
                                                        const SocketAddress& address, PortUse use);

}  // namespace msgr::uring
