#include "msg/async/uring/UringStack.h"

#include "msg/async/uring/UringListener.h"
#include "msg/async/uring/UringSocket.h"

namespace msgr::uring {
namespace {

class UringStack final : public NetworkStack {
 public:
  explicit UringStack(std::shared_ptr<UringContext> context) : context_(std::move(context)) {}

  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) override {
    return listen_with_uring(context_, address, PortUse::exclusive);
  }
  Result<std::unique_ptr<ServerSocket>> listen_shared(const SocketAddress& address) override {
    return listen_with_uring(context_, address, PortUse::shared);
  }

  std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) override {
    return std::make_unique<UringSocket>(context_, worker, options);
  }

  void drain(Worker& worker, Task done) override { context_->drain(worker, std::move(done)); }

  StackStats stats() const override { return context_->stats(); }

  bool is_plain_tcp() const override { return true; }

 private:
  std::shared_ptr<UringContext> context_;
};

}  // namespace
}  // namespace msgr::uring

namespace msgr {

Result<std::shared_ptr<NetworkStack>> make_tuned_uring_stack(const StackContext& context,
                                                             const uring::Tuning& tuning) {
  if (Error error = uring::KernelRing::probe(tuning)) {
    return error;
  }
  return {
      std::make_shared<uring::UringStack>(std::make_shared<uring::UringContext>(context, tuning))};
}

Result<std::shared_ptr<NetworkStack>> make_uring_stack(const StackContext& context) {
  return make_tuned_uring_stack(context, {});
}

}  // namespace msgr
