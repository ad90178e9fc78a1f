#include "msg/async/posix/TcpContext.h"

#include <netinet/tcp.h>

#include <cerrno>

#include "msg/async/SystemError.h"

namespace msgr {

TcpContext::TcpContext(const StackContext& context, std::string reason)
    : log(context.log),
      stack_reason(std::move(reason)),
      listen_backlog(static_cast<int>(context.config.get_uint("ms_tcp_listen_backlog"))),
      workers_spin(context.config.get_uint("ms_async_polling_us") > 0),
      no_delay_(context.config.get_bool("ms_tcp_nodelay")),
      receive_buffer_bytes_(static_cast<int>(context.config.get_uint("ms_tcp_rcvbuf"))) {}

Result<SocketHandle> TcpContext::open(const SocketAddress& address, std::string_view action) const {
  if (address.family() == AF_UNSPEC) {
    return Error(Errc::invalid_argument,
                 std::string(action) + ": the address is blank; give an IPv4 or IPv6 address");
  }
  SocketHandle handle(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!handle || (no_delay_ && !handle.set_option(IPPROTO_TCP, TCP_NODELAY, 1)) ||
      (receive_buffer_bytes_ > 0 &&
       !handle.set_option(SOL_SOCKET, SO_RCVBUF, receive_buffer_bytes_))) {
    return explain_errno(errno, action);
  }
  return handle;
}

TcpCommons& TcpContext::commons_of(const Worker& worker) {
  const std::lock_guard lock(mutex_);
  TcpCommons& commons = commons_[&worker];
  if (commons.scratch.empty()) {
    commons.scratch = Buffer::allocate(kScratchBytes);
  }
  return commons;
}

}  // namespace msgr
