#pragma once

#include <functional>
#include <memory>

#include "msg/async/Stack.h"

namespace msgr {

/// For a stack that is built on another: each socket that `inner` accepts goes to `hook`, on the
/// socket's worker. The hook decides what the listener's user gets, and when.
class WrappedListener final : public ServerSocket {
 public:
  using Hook = std::function<void(Worker&, std::unique_ptr<ConnectedSocket>,
                                  const std::shared_ptr<AcceptEvents>& user)>;

  WrappedListener(std::unique_ptr<ServerSocket> inner, Hook hook)
      : inner_(std::move(inner)), hook_(std::move(hook)) {}

  SocketAddress address() const override { return inner_->address(); }
  void start(Worker& worker, std::shared_ptr<AcceptEvents> events) override {
    inner_->start(worker, std::make_shared<Relay>(hook_, std::move(events)));
  }

 private:
  /// It may outlive the listener, so it has its own copy of the hook.
  struct Relay final : AcceptEvents {
    Relay(Hook own_hook, std::shared_ptr<AcceptEvents> events)
        : hook(std::move(own_hook)), user(std::move(events)) {}

    Worker& choose_worker() override { return user->choose_worker(); }
    void on_accepted(Worker& worker, std::unique_ptr<ConnectedSocket> socket) override {
      hook(worker, std::move(socket), user);
    }

    const Hook hook;
    const std::shared_ptr<AcceptEvents> user;
  };

  std::unique_ptr<ServerSocket> inner_;
  Hook hook_;
};

}  // namespace msgr
