#include "UnixStack.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "Name.h"
#include "UnixCandidate.h"
#include "UnixSocket.h"

namespace unix_stack {
namespace {

using msgr::Error;
using msgr::Result;
using msgr::SocketAddress;
using msgr::Worker;

constexpr std::string_view kSendBufferOption = "ms_unix_sndbuf";
constexpr std::string_view kNamePrefix = "msgr/";

Name name_of(const SocketAddress& address) {
  return Name(std::string(kNamePrefix) + address.to_string());
}

/// Blank if the name is not one of ours.
SocketAddress address_of(const Name& name) {
  const std::string_view text = name.text();
  const auto parsed =
      SocketAddress::parse(text.starts_with(kNamePrefix) ? text.substr(kNamePrefix.size()) : "");
  return parsed ? *parsed : SocketAddress();
}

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
  const int descriptor = socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0);
  const bool any_port = address.port() == 0;
  for (int tries = any_port ? 100 : 1; descriptor >= 0 && tries > 0; --tries) {
    if (any_port) {
      address = address.with_port(32768 + worker.random() % 32768);
    }
    if (Name name = name_of(address); bind(descriptor, name.native(), name.length) == 0) {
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
  if (Name name = name_of(info.peer);
      descriptor && connect(*descriptor, name.native(), name.length) != 0) {
    return give_up(*descriptor, "cannot connect to ", info.peer);
  }
  return descriptor;
}

class UnixListener final : public msgr::ServerSocket {
 public:
  UnixListener(std::shared_ptr<Shared> shared, int descriptor, const SocketAddress& address)
      : shared_(std::move(shared)), descriptor_(descriptor), address_(address) {}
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
    const int accepted = accept4(descriptor_, peer.native(), &peer.length, kSocketFlags);
    if (accepted < 0 && errno != EAGAIN) {
      retry_later();  // Out of descriptors, most likely. Trying again at once would spin.
      return;
    }
    if (accepted >= 0) {
      Worker& worker = events_->choose_worker();
      auto socket = std::make_unique<UnixSocket>(
          worker, shared_, accepted,
          msgr::SocketInfo{.stack = "unix", .local = address_, .peer = address_of(peer)});
      worker.post([&worker, events = events_, socket = std::move(socket)]() mutable {
        events->on_accepted(worker, std::move(socket));
      });
    }
    await_peer();
  }

  void retry_later() { retry_->set(worker_->now() + std::chrono::milliseconds(50)); }

  std::shared_ptr<Shared> shared_;
  int descriptor_;
  SocketAddress address_;
  Worker* worker_ = nullptr;
  std::shared_ptr<msgr::AcceptEvents> events_;
  std::unique_ptr<msgr::Watch> watch_;
  std::unique_ptr<msgr::Timer> retry_;
};

class UnixStack final : public msgr::NetworkStack {
 public:
  explicit UnixStack(const msgr::StackContext& context) : any_worker_(context.workers.front()) {
    shared_->send_buffer_bytes = static_cast<int>(context.config.get_uint(kSendBufferOption));
  }

  Result<std::unique_ptr<msgr::ServerSocket>> listen(const SocketAddress& address) override {
    SocketAddress chosen = address;
    const Result<int> descriptor = bound_socket(*any_worker_, chosen);
    if (!descriptor) {
      return descriptor.error();
    }
    if (::listen(*descriptor, SOMAXCONN) != 0) {
      return give_up(*descriptor, "cannot listen on ", chosen);
    }
    return {std::make_unique<UnixListener>(shared_, *descriptor, chosen)};
  }

  std::unique_ptr<msgr::ConnectedSocket> connect(Worker& worker,
                                                 const msgr::DialOptions& options) override {
    return std::make_unique<UnixSocket>(
        worker, shared_,
        [&worker, options](msgr::SocketInfo& info) { return dial(worker, options, info); });
  }

  msgr::StackStats stats() const override {
    return {.metrics = {{.name = "unix_sockets_opened",
                         .help = "Unix sockets that were dialled or accepted.",
                         .value = shared_->sockets_opened},
                        {.name = "unix_open_sockets",
                         .help = "Unix sockets that are open now.",
                         .kind = msgr::StackMetric::Kind::gauge,
                         .value = shared_->open_sockets},
                        {.name = "unix_short_sends",
                         .help = "Sends that left bytes waiting; see ms_unix_sndbuf.",
                         .value = shared_->short_sends}}};
  }

  msgr::Candidate* candidate() override { return &candidate_; }

 private:
  std::shared_ptr<Worker> any_worker_;  // For random numbers.
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  UnixCandidate candidate_{shared_};
};

}  // namespace

msgr::OptionTable options() {
  const msgr::Option send_buffer{.name = kSendBufferOption,
                                 .type = msgr::Option::Type::size,
                                 .default_value = "0",
                                 .help = "A Unix socket's send buffer; 0 keeps the kernel's size.",
                                 .max = 1U << 30U};
  msgr::OptionTable table;
  table.declare({send_buffer}).check();
  return table;
}

Result<std::shared_ptr<msgr::NetworkStack>> make_stack(const msgr::StackContext& context) {
  if (context.config.option_table().find(kSendBufferOption) == nullptr) {
    return Error(msgr::Errc::invalid_argument,
                 "ms_unix_sndbuf is not declared; give the WorkerPool a Config that was made with "
                 "unix_stack::options()");
  }
  return {std::make_shared<UnixStack>(context)};
}

}  // namespace unix_stack
