#include "msg/async/uring/UringListener.h"

#include <cerrno>

#include "msg/async/uring/UringSocket.h"

namespace msgr::uring {
namespace {

/// Accepting has recovered once it has gone this long without a failure.
constexpr std::chrono::seconds kRecovery{1};

class UringListener final : public TcpListener {
 public:
  UringListener(std::shared_ptr<UringContext> context, SocketHandle handle)
      : TcpListener(context->log, std::move(handle)), context_(std::move(context)) {}

 private:
  class Accept final : public Operation {
   public:
    Accept(WorkerRing& ring, UringListener& listener) : Operation(ring), listener_(listener) {}

   private:
    void prepare(io_uring_sqe& entry) override {
      io_uring_prep_multishot_accept(&entry, listener_.descriptor(), nullptr, nullptr,
                                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    }
    void complete(const Completion& completion) override { listener_.on_accept(completion); }
    void discard(const Completion& completion) override {
      if (completion.result >= 0) {
        SocketHandle(completion.result).hang_up();
      }
    }

    UringListener& listener_;
  };

  void await_peers() override {
    if (!accept_) {
      const Result<WorkerRing*> ring = context_->ring_of(worker());
      if (!ring) {
        pause(ring.error());
        return;
      }
      accept_ = make_operation<Accept>(**ring, *this);
    }
    resumed_at_ = worker().now();
    accept_->start();
  }

  void on_accept(const Completion& completion) {
    if (completion.result >= 0) {
      adopt(SocketHandle(completion.result));
    } else if (completion.result != -ECANCELED) {
      if (worker().now() - resumed_at_ >= kRecovery) {
        note_recovery();
      }
      if (pause_after(-completion.result)) {
        return;
      }
    }
    if (completion.is_last()) {
      accept_->start();
    }
  }

  void adopt(SocketHandle accepted) {
    // A multishot accept gives no address. Unlike getpeername(), this works after a reset too.
    sockaddr_storage storage{};
    auto* peer = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = address().native_length();
    if (getsockopt(accepted.get(), SOL_SOCKET, SO_PEERNAME, peer, &length) == 0) {
      Worker& owner = choose_worker();
      hand_over(owner, std::make_unique<UringSocket>(context_, owner, std::move(accepted),
                                                     SocketAddress::from_native(peer, length)));
    }
  }

  std::shared_ptr<UringContext> context_;
  OperationPtr<Accept> accept_;
  TimePoint resumed_at_;
};

}  // namespace

Result<std::unique_ptr<ServerSocket>> listen_with_uring(std::shared_ptr<UringContext> context,
                                                        const SocketAddress& address, PortUse use) {
  Result<SocketHandle> handle = open_listener(*context, address, use);
  if (!handle) {
    return handle.error();
  }
  return {std::make_unique<UringListener>(std::move(context), *std::move(handle))};
}

}  // namespace msgr::uring
