#include "msg/async/tcp/TcpListener.h"

#include <cerrno>

#include "msg/os/SystemError.h"

namespace msgr {
namespace {

constexpr std::chrono::milliseconds kAcceptPause{50};

/// accept(2) passes on the errors of a connection that died while it waited.
bool concerns_one_peer(int number) {
  return number == ECONNABORTED || number == EPROTO || number == ENETDOWN ||
         number == ENETUNREACH || number == EHOSTDOWN || number == EHOSTUNREACH;
}

}  // namespace

Result<SocketHandle> open_listener(const TcpContext& tcp, const SocketAddress& address,
                                   PortUse use) {
  const std::string action = "cannot listen on " + address.to_string();
  Result<SocketHandle> handle = tcp.open(address, action);
  if (!handle) {
    return handle.error();
  }
  // A restarted daemon gets its port back at once, and [::] leaves 0.0.0.0 to another listener.
  if (!handle->set_option(SOL_SOCKET, SO_REUSEADDR, 1) ||
      (use == PortUse::shared && !handle->set_option(SOL_SOCKET, SO_REUSEPORT, 1)) ||
      (address.family() == AF_INET6 && !handle->set_option(IPPROTO_IPV6, IPV6_V6ONLY, 1)) ||
      bind(handle->get(), address.native(), address.native_length()) != 0 ||
      listen(handle->get(), tcp.listen_backlog) != 0) {
    if (errno == EACCES) {
      return Error(Errc::permission_denied,
                   action + ": permission denied; a port below 1024 needs CAP_NET_BIND_SERVICE");
    }
    return explain_errno(errno, action);
  }
  return handle;
}

TcpListener::TcpListener(Logger log, SocketHandle handle)
    : log_(std::move(log)), handle_(std::move(handle)), address_(handle_.local_address()) {}

TcpListener::~TcpListener() {
  // If it was never started, a forked child may be serving it, and hanging up would end that.
  if (worker_ != nullptr) {
    handle_.hang_up();
  }
}

void TcpListener::start(Worker& worker, std::shared_ptr<AcceptEvents> events) {
  worker_ = &worker;
  events_ = std::move(events);
  resume_ = worker.make_timer([this] { await_peers(); });
  await_peers();
}

void TcpListener::hand_over(Worker& owner, std::unique_ptr<ConnectedSocket> socket) {
  owner.post([&owner, events = events_, socket = std::move(socket)]() mutable {
    events->on_accepted(owner, std::move(socket));
  });
}

// The listener stays readable, so trying again at once would spin. Peers wait in the backlog.
void TcpListener::pause(const Error& cause) {
  if (!std::exchange(warned_, true)) {
    log_.write(LogLevel::warning, cause.message());
  }
  resume_->set(worker_->now() + kAcceptPause);
}

bool TcpListener::pause_after(int number) {
  if (concerns_one_peer(number)) {
    return false;
  }
  pause(explain_errno(number, "cannot accept on " + address_.to_string()));
  return true;
}

}  // namespace msgr
