#pragma once

// The steps in a TCP socket's life that do not depend on how the stack waits. None of them blocks.

#include <optional>

#include "msg/async/tcp/TcpContext.h"
#include "msg/async/tcp/UnsentLimit.h"
#include "msg/os/ThreadSanitizer.h"

namespace msgr {

/// ThreadSanitizer infers from send() and recv() that bytes are sent before they are received. It
/// sees neither what goes through io_uring nor a socket that was accepted there.
inline UnseenOrder tcp_order;

/// What one socket may send before the worker's other sockets get their turn: a mebibyte with its
/// framing.
inline constexpr size_t kTcpSendBytesPerTurn = size_t{1088} << 10U;

/// Opens `handle` and begins to connect it. A blank `source` leaves that to the kernel.
Error begin_dial(const TcpContext& tcp, SocketHandle& handle, const SocketAddress& source,
                 const SocketAddress& peer);
/// Call it when `handle` is writable. Gives nothing if the dial goes on. On success it sets
/// `local`.
std::optional<Error> dial_outcome(const SocketHandle& handle, SocketAddress& local,
                                  const SocketAddress& peer);

/// Call it when the session is ready, since its heartbeats then judge the peer. A socket that never
/// gets a session, such as another stack's silent side channel, keeps TCP's keepalives.
void stop_keepalives(const SocketHandle& handle);

/// Sends and removes the front of `bytes`, up to kTcpSendBytesPerTurn. Returns 0 or an errno value,
/// which is EAGAIN if the kernel took less than it was offered.
int write_some(const SocketHandle& handle, BufferList& bytes);
/// Call it when a full socket has become writable, after `wait`.
void adapt_unsent_limit(const SocketHandle& handle, UnsentLimit& limit, Duration wait);

/// The reason for on_closed(). `number` is the errno of a read, or 0 for an orderly end.
Error stream_end(const SocketAddress& peer, int number);
/// Likewise, for the errno of a send.
Error send_failure(const SocketAddress& peer, int number);

}  // namespace msgr
