#include "msg/async/tcp/TcpSteps.h"

#include <netinet/tcp.h>

#include <cerrno>

#include "msg/async/tcp/IoVectors.h"
#include "msg/async/tcp/TcpSteps.h"
#include "msg/internal/AddressScope.h"
#include "msg/os/SystemError.h"

namespace msgr {
namespace {

std::string dial_action(const SocketAddress& peer) {
  return "cannot connect to " + peer.to_string();
}

}  // namespace

Error begin_dial(const TcpContext& tcp, SocketHandle& handle, const SocketAddress& source,
                 const SocketAddress& peer) {
  const std::string action = dial_action(peer);
  Result<SocketHandle> opened = tcp.open(peer, action);
  if (!opened) {
    return opened.error();
  }
  handle = *std::move(opened);
  if (source.family() != AF_UNSPEC) {
    const std::string action_from = action + " from " + source.to_string();
    if (source.family() != peer.family()) {
      return {Errc::invalid_argument, action_from + ": use one IP version for both"};
    }
    // Leaves the choice of port to connect(), which can use one port for many peers.
    handle.set_option(IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    if (bind(handle.get(), source.native(), source.native_length()) != 0) {
      return explain_errno(errno, action_from);
    }
  }
  if (connect(handle.get(), peer.native(), peer.native_length()) == 0 || errno == EINPROGRESS) {
    return {};
  }
  if (errno == EADDRNOTAVAIL) {
    return {Errc::address_unavailable,
            action +
                ": no local address and port is free for it; check that this host has an "
                "address of that IP version, and the sysctl net.ipv4.ip_local_port_range"};
  }
  return explain_errno(errno, action);
}

std::optional<Error> dial_outcome(const SocketHandle& handle, SocketAddress& local,
                                  const SocketAddress& peer) {
  // Asking again tells success from failure, and both from a spurious wake-up.
  int number = connect(handle.get(), peer.native(), peer.native_length()) == 0 ? 0 : errno;
  if (number == EALREADY) {
    return std::nullopt;
  }
  if (number == 0 || number == EISCONN) {
    local = handle.local_address();
    // Dialling an unused port of this host can, by chance, connect the socket to itself.
    number = unmapped(local) == destination_of(peer) ? ECONNREFUSED : 0;
  }
  return number == 0 ? Error() : explain_errno(number, dial_action(peer));
}

void stop_keepalives(const SocketHandle& handle) {
  if (handle) {
    handle.set_option(SOL_SOCKET, SO_KEEPALIVE, 0);
  }
}

int write_some(const SocketHandle& handle, BufferList& bytes) {
  tcp_order.release();
  for (size_t budget = kTcpSendBytesPerTurn; budget > 0 && !bytes.empty();) {
    const IoVectors vectors(bytes, budget);
    const ssize_t result = vectors.send(handle.get());
    if (result < 0) {
      return errno;
    }
    const auto sent = static_cast<size_t>(result);
    bytes.drop_front(sent);
    if (sent < vectors.bytes()) {
      return EAGAIN;
    }
    budget -= sent;
  }
  return 0;
}

void adapt_unsent_limit(const SocketHandle& handle, UnsentLimit& limit, Duration wait) {
  if (limit.on_drained(wait)) {
    handle.set_option(IPPROTO_TCP, TCP_NOTSENT_LOWAT, limit.bytes());
  }
}

Error stream_end(const SocketAddress& peer, int number) {
  if (number == 0) {
    return {Errc::end_of_stream, peer.to_string() + " closed the connection"};
  }
  return explain_errno(number, "lost the connection to " + peer.to_string());
}

// EPIPE comes only when the peer's orderly end arrived before its reset.
Error send_failure(const SocketAddress& peer, int number) {
  return stream_end(peer, number == EPIPE ? 0 : number);
}

}  // namespace msgr
