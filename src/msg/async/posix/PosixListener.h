#pragma once

#include "msg/async/posix/TcpContext.h"

namespace msgr {

/// A listening TCP socket. When accepting fails, as for lack of descriptors, it pauses and retries.
Result<std::unique_ptr<ServerSocket>> listen_on_tcp(std::shared_ptr<TcpContext> tcp,
                                                    const SocketAddress& address);

}  // namespace msgr
