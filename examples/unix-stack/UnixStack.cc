#include "UnixStack.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

#include "UnixSocket.h"

namespace unix_stack {
namespace {

using msgr::Error;
using msgr::Result;
using msgr::SocketAddress;
using msgr::Worker;

/// The name of an abstract socket, which begins with a zero byte and needs no file.
struct Name {
  static constexpr std::string_view kPrefix{"\0msgr/", 6};

  Name() = default;
  explicit Name(const SocketAddress& address) {
    const std::string text = std::string(kPrefix) + address.to_string();
    length = offsetof(sockaddr_un, sun_path) + text.copy(name.sun_path, sizeof name.sun_path);
  }

  /// Blank if the name is not one of ours.
  SocketAddress address() const {
    const std::string_view text(name.sun_path, length - offsetof(sockaddr_un, sun_path));
    const auto parsed =
        SocketAddress::parse(text.starts_with(kPrefix) ? text.substr(kPrefix.size()) : "");
    return parsed ? *parsed : SocketAddress();
  }

  sockaddr* native() { return reinterpret_cast<sockaddr*>(&name); }

  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t length = sizeof name;
};

/// Closes `descriptor`, and gives the error of the call that has just failed.
Error give_up(int descriptor, const char* action, const SocketAddress& address) {
  const int number = errno;
  if (descriptor >= 0) {
    close(descriptor);
  }
  return Error::from_errno(number, action + address.to_string());
}

/// A socket that is named after `address`. Port 0 is replaced by a free one.
Result<int> bound_socket(Worker& worker, SocketAddress& address) {
  const int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const bool any_port = address.port() == 0;
  for (int tries = any_port ? 100 : 1; descriptor >= 0 && tries > 0; --tries) {
    if (any_port) {
      address = address.with_port(32768 + worker.random() % 32768);
    }
    if (Name name(address); bind(descriptor, name.native(), name.length) == 0) {
      return descriptor;
    }
  }
  return give_up(descriptor, "cannot bind ", address);
}

/// A Unix-domain socket connects at once or not at all.
Result<int> dial(Worker& worker, const msgr::DialOptions& options, msgr::SocketInfo& info) {
  info = {.stack = "unix",
          .local = options.source.value_or(options.peer.with_port(0)),
          .peer = options.peer};
  Result<int> descriptor = bound_socket(worker, info.local);
  if (Name name(info.peer); descriptor && connect(*descriptor, name.native(), name.length) != 0) {
    return give_up(*descriptor, "cannot connect to ", info.peer);
  }
  return descriptor;
}

class UnixListener final : public msgr::ServerSocket {
 public:
  UnixListener(int descriptor, const SocketAddress& address)
      : descriptor_(descriptor), address_(address) {}
  ~UnixListener() override {
    watch_.reset();
    close(descriptor_);
  }

  SocketAddress address() const override { return address_; }

  void start(Worker& worker, std::shared_ptr<msgr::AcceptEvents> events) override {
    worker_ = &worker;
    events_ = std::move(events);
    retry_ = worker.make_timer([this] { await_peer(); });
    await_peer();
  }

 private:
  void await_peer() {
    if (!watch_) {
      auto watch = worker_->watch(descriptor_, [this] { accept_peer(); }, {});
      if (!watch) {
        retry_later();
        return;
      }
      watch_ = *std::move(watch);
    }
    watch_->want_readable();
  }

  void accept_peer() {
    Name peer;
    const int accepted =
        accept4(descriptor_, peer.native(), &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (accepted < 0 && errno != EAGAIN) {
      retry_later();  // Out of descriptors, most likely. Trying again at once would spin.
      return;
    }
    if (accepted >= 0) {
      Worker& worker = events_->choose_worker();
      auto socket = std::make_unique<UnixSocket>(
          worker, accepted,
          msgr::SocketInfo{.stack = "unix", .local = address_, .peer = peer.address()});
      worker.post([&worker, events = events_, socket = std::move(socket)]() mutable {
        events->on_accepted(worker, std::move(socket));
      });
    }
    await_peer();
  }

  void retry_later() { retry_->set(worker_->now() + std::chrono::milliseconds(50)); }

  int descriptor_;
  SocketAddress address_;
  Worker* worker_ = nullptr;
  std::shared_ptr<msgr::AcceptEvents> events_;
  std::unique_ptr<msgr::Watch> watch_;
  std::unique_ptr<msgr::Timer> retry_;
};

class UnixStack final : public msgr::NetworkStack {
 public:
  explicit UnixStack(std::shared_ptr<Worker> any_worker) : any_worker_(std::move(any_worker)) {}

  Result<std::unique_ptr<msgr::ServerSocket>> listen(const SocketAddress& address) override {
    SocketAddress chosen = address;
    const Result<int> descriptor = bound_socket(*any_worker_, chosen);
    if (!descriptor) {
      return descriptor.error();
    }
    if (::listen(*descriptor, SOMAXCONN) != 0) {
      return give_up(*descriptor, "cannot listen on ", chosen);
    }
    return {std::make_unique<UnixListener>(*descriptor, chosen)};
  }

  std::unique_ptr<msgr::ConnectedSocket> connect(Worker& worker,
                                                 const msgr::DialOptions& options) override {
    return std::make_unique<UnixSocket>(
        worker, [&worker, options](msgr::SocketInfo& info) { return dial(worker, options, info); });
  }

 private:
  std::shared_ptr<Worker> any_worker_;  // For random numbers.
};

}  // namespace

Result<std::shared_ptr<msgr::NetworkStack>> make_stack(const msgr::StackContext& context) {
  return {std::make_shared<UnixStack>(context.workers.front())};
}

}  // namespace unix_stack
