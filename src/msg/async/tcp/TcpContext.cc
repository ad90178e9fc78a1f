#include "msg/async/tcp/TcpContext.h"

#include <netinet/tcp.h>

#include <cerrno>

#include "msg/os/SystemError.h"

namespace msgr {
namespace {

// A silent host is given up after a minute, as with the default heartbeats.
constexpr int kKeepAliveIdleSeconds = 30;
constexpr int kKeepAliveIntervalSeconds = 5;
constexpr int kKeepAliveProbes = 6;

bool keep_alive(const SocketHandle& handle) {
  return handle.set_option(IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveIdleSeconds) &&
         handle.set_option(IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveIntervalSeconds) &&
         handle.set_option(IPPROTO_TCP, TCP_KEEPCNT, kKeepAliveProbes) &&
         handle.set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
}

}  // namespace

TcpContext::TcpContext(const StackContext& context)
    : log(context.log),
      listen_backlog(static_cast<int>(context.config.get_uint("ms_tcp_listen_backlog"))),
      workers_spin(context.config.get_uint("ms_async_polling_us") > 0),
      least_unsent_bytes(static_cast<int>(context.config.get_uint("ms_tcp_notsent_lowat"))),
      may_gather_input(!workers_spin && context.config.get_uint("ms_tcp_rcvbuf") == 0),
      no_delay_(context.config.get_bool("ms_tcp_nodelay")),
      receive_buffer_bytes_(static_cast<int>(context.config.get_uint("ms_tcp_rcvbuf"))),
      // The byte's two low bits are for congestion notices.
      traffic_class_(static_cast<int>(context.config.get_uint("ms_tcp_dscp") << 2U)) {}

Result<SocketHandle> TcpContext::open(const SocketAddress& address, std::string_view action) const {
  if (address.family() == AF_UNSPEC) {
    return Error(Errc::invalid_argument,
                 std::string(action) + ": the address is blank; give an IPv4 or IPv6 address");
  }
  SocketHandle handle(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const auto set_unless_zero = [&handle](int level, int name, int value) {
    return value == 0 || handle.set_option(level, name, value);
  };
  // An IPv6 socket takes IP_TOS for the IPv4 peers that it reaches by a mapped address.
  if (!handle || !keep_alive(handle) ||
      !set_unless_zero(IPPROTO_TCP, TCP_NODELAY, no_delay_ ? 1 : 0) ||
      !set_unless_zero(SOL_SOCKET, SO_RCVBUF, receive_buffer_bytes_) ||
      !set_unless_zero(IPPROTO_TCP, TCP_NOTSENT_LOWAT, least_unsent_bytes) ||
      !set_unless_zero(IPPROTO_IP, IP_TOS, traffic_class_) ||
      (address.family() == AF_INET6 &&
       !set_unless_zero(IPPROTO_IPV6, IPV6_TCLASS, traffic_class_))) {
    return explain_errno(errno, action);
  }
  return handle;
}

}  // namespace msgr
