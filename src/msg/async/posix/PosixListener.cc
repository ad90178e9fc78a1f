#include "msg/async/posix/PosixListener.h"

#include <cerrno>

#include "msg/async/posix/PosixSocket.h"

namespace msgr {
namespace {

constexpr int kAcceptsPerTurn = 64;

class PosixListener final : public TcpListener {
 public:
  PosixListener(std::shared_ptr<PosixContext> tcp, SocketHandle handle)
      : TcpListener(tcp->log, std::move(handle)), tcp_(std::move(tcp)) {}

 private:
  void await_peers() override {
    if (!watch_) {
      auto watch = worker().watch(descriptor(), [this] { accept_some(); }, {});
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
      SocketHandle accepted(accept4(descriptor(), peer, &length, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!accepted) {
        const int number = errno;
        if (number == EAGAIN) {
          note_recovery();
          break;
        }
        if (pause_after(number)) {
          return;
        }
        continue;
      }
      Worker& owner = choose_worker();
      hand_over(owner, std::make_unique<PosixSocket>(tcp_, owner, std::move(accepted),
                                                     SocketAddress::from_native(peer, length)));
    }
    watch_->want_readable();
  }

  std::shared_ptr<PosixContext> tcp_;
  std::unique_ptr<Watch> watch_;
};

}  // namespace

Result<std::unique_ptr<ServerSocket>> listen_on_tcp(std::shared_ptr<PosixContext> tcp,
                                                    const SocketAddress& address, PortUse use) {
  Result<SocketHandle> handle = open_listener(*tcp, address, use);
  if (!handle) {
    return handle.error();
  }
  return {std::make_unique<PosixListener>(std::move(tcp), *std::move(handle))};
}

}  // namespace msgr
