#include "msg/async/posix/PosixStack.h"

#include "msg/async/posix/PosixListener.h"
#include "msg/async/posix/PosixSocket.h"

namespace msgr {
namespace {

class PosixStack final : public NetworkStack {
 public:
  explicit PosixStack(std::shared_ptr<PosixContext> tcp) : tcp_(std::move(tcp)) {}

  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) override {
    return listen_on_tcp(tcp_, address, PortUse::exclusive);
  }
  Result<std::unique_ptr<ServerSocket>> listen_shared(const SocketAddress& address) override {
    return listen_on_tcp(tcp_, address, PortUse::shared);
  }

  std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) override {
    return std::make_unique<PosixSocket>(tcp_, worker, options);
  }

  StackStats stats() const override { return {.copied_bytes = tcp_->copied_bytes()}; }

  bool is_plain_tcp() const override { return true; }

 private:
  std::shared_ptr<PosixContext> tcp_;
};

}  // namespace

Result<std::shared_ptr<NetworkStack>> make_posix_stack(const StackContext& context) {
  return {std::make_shared<PosixStack>(std::make_shared<PosixContext>(context))};
}

}  // namespace msgr
