#include "msg/async/posix/PosixListener.h"

#include <cerrno>

#include "msg/async/posix/PosixSocket.h"
#include "msg/os/SystemError.h"

namespace msgr {
namespace {

constexpr int kAcceptsPerTurn = 64;
constexpr std::chrono::milliseconds kAcceptPause{50};

/// accept(2) passes on the errors of a connection that died while it waited.
bool concerns_one_peer(int number) {
  return number == ECONNABORTED || number == EPROTO || number == ENETDOWN ||
         number == ENETUNREACH || number == EHOSTDOWN || number == EHOSTUNREACH;
}

class PosixListener final : public ServerSocket {
 public:
  PosixListener(std::shared_ptr<TcpContext> tcp, SocketHandle handle)
      : tcp_(std::move(tcp)), handle_(std::move(handle)), address_(handle_.local_address()) {}

  ~PosixListener() override {
    watch_.reset();
    // If it was never started, a forked child may be serving it, and hanging up would end that.
    if (worker_ != nullptr) {
      handle_.hang_up();
    }
  }

  SocketAddress address() const override { return address_; }

  void start(Worker& worker, std::shared_ptr<AcceptEvents> events) override {
    worker_ = &worker;
    events_ = std::move(events);
    resume_ = worker.make_timer([this] { await_peers(); });
    await_peers();
  }

 private:
  void await_peers() {
    if (!watch_) {
      auto watch = worker_->watch(handle_.get(), [this] { accept_some(); }, {});
      if (!watch) {
        pause(watch.error());
        return;
      }
      watch_ = *std::move(watch);
    }
    watch_->want_readable();
  }

  void accept_some() {
    for (int count = 0; count < kAcceptsPerTurn; ++count) {
      sockaddr_storage storage{};
      auto* peer = reinterpret_cast<sockaddr*>(&storage);
      socklen_t length = sizeof storage;
      SocketHandle accepted(accept4(handle_.get(), peer, &length, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!accepted) {
        const int number = errno;
        if (number == EAGAIN) {
          warned_ = false;
          break;
        }
        if (concerns_one_peer(number)) {
          continue;
        }
        pause(explain_errno(number, "cannot accept on " + address_.to_string()));
        return;
      }
      Worker& worker = events_->choose_worker();
      auto socket = std::make_unique<PosixSocket>(tcp_, worker, std::move(accepted),
                                                  SocketAddress::from_native(peer, length));
      worker.post([&worker, events = events_, socket = std::move(socket)]() mutable {
        events->on_accepted(worker, std::move(socket));
      });
    }
    watch_->want_readable();
  }

  // The listener stays readable, so trying again at once would spin. Peers wait in the backlog.
  void pause(const Error& cause) {
    if (!std::exchange(warned_, true)) {
      tcp_->log.write(LogLevel::warning, cause.message());
    }
    resume_->set(worker_->now() + kAcceptPause);
  }

  std::shared_ptr<TcpContext> tcp_;
  SocketHandle handle_;
  SocketAddress address_;
  Worker* worker_ = nullptr;
  std::shared_ptr<AcceptEvents> events_;
  std::unique_ptr<Watch> watch_;
  std::unique_ptr<Timer> resume_;
  bool warned_ = false;
};

}  // namespace

Result<std::unique_ptr<ServerSocket>> listen_on_tcp(std::shared_ptr<TcpContext> tcp,
                                                    const SocketAddress& address) {
  const std::string action = "cannot listen on " + address.to_string();
  Result<SocketHandle> handle = tcp->open(address, action);
  if (!handle) {
    return handle.error();
  }
  // A restarted daemon gets its port back at once, and [::] leaves 0.0.0.0 to another listener.
  if (!handle->set_option(SOL_SOCKET, SO_REUSEADDR, 1) ||
      (address.family() == AF_INET6 && !handle->set_option(IPPROTO_IPV6, IPV6_V6ONLY, 1)) ||
      bind(handle->get(), address.native(), address.native_length()) != 0 ||
      listen(handle->get(), tcp->listen_backlog) != 0) {
    if (errno == EACCES) {
      return Error(Errc::permission_denied,
                   action + ": permission denied; a port below 1024 needs CAP_NET_BIND_SERVICE");
    }
    return explain_errno(errno, action);
  }
  return {std::make_unique<PosixListener>(std::move(tcp), *std::move(handle))};
}

}  // namespace msgr
