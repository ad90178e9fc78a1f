#pragma once

#include "msg/async/posix/PosixContext.h"
#include "msg/async/tcp/TcpListener.h"

namespace msgr {

/// A listening TCP socket.
Result<std::unique_ptr<ServerSocket>> listen_on_tcp(std::shared_ptr<PosixContext> tcp,
                                                    const SocketAddress& address, PortUse use);

}  // namespace msgr
