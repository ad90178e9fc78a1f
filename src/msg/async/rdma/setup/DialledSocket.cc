#include "msg/async/rdma/setup/DialledSocket.h"

#include "msg/async/rdma/stream/EndpointSocket.h"

namespace msgr::rdma {
namespace {

/// In probe intervals: how often a host without a route looks for one.
constexpr int kRouteCheckWait = 8;

bool blames_path(Errc code) {
  return code == Errc::unreachable || code == Errc::device_failed || code == Errc::over_limit;
}

}  // namespace

class DialledSocket::Relay final : public SocketEvents {
 public:
  explicit Relay(DialledSocket& socket) : socket_(socket), user_(*socket.events_) {}

  void on_connected() override { user_.on_connected(); }
  void on_data(Bytes bytes) override { user_.on_data(bytes); }
  void on_placed(size_t size) override { user_.on_placed(size); }
  void on_writable() override { user_.on_writable(); }
  void on_closed(Error reason) override {
    socket_.stop_dialling();
    user_.on_closed(std::move(reason));
  }

 private:
  DialledSocket& socket_;
  SocketEvents& user_;
};

void DialledSocket::start(SocketEvents& events) {
  events_ = &events;
  if (closed_) {
    return;
  }
  StackState& stack = worker_context_.stack();
  if (stack.automatic) {
    if (auto detour = stack.paths.detour(options_.peer, worker_context_.worker().now())) {
      use_tcp(std::move(detour->reason));
      return;
    }
    if (const auto devices = stack.devices.usable_devices(); !devices) {
      stack.paths.note_no_device(devices.error());
      use_tcp(devices.error().message());
      return;
    }
  }
  dial_ = std::make_unique<Dial>(worker_context_, options_, false,
                                 [this](Dial::Outcome outcome) { on_dialled(std::move(outcome)); });
}

void DialledSocket::on_dialled(Dial::Outcome outcome) {
  dial_.reset();
  StackState& stack = worker_context_.stack();
  if (outcome.endpoint) {
    use_link(std::move(outcome.endpoint));
  } else if (stack.automatic && outcome.reached_peer) {
    stack.paths.set_up_failed(options_.peer, outcome.error, worker_context_.worker().now());
    use_tcp(outcome.error.message());
  } else {
    close();
    events_->on_closed(outcome.error);
  }
}

void DialledSocket::use_link(std::shared_ptr<Endpoint> endpoint) {
  if (worker_context_.stack().automatic) {
    worker_context_.stack().paths.set_up_worked(options_.peer);
    endpoint->on_failure(
        [&worker_context = worker_context_, peer = options_.peer](const Error& error) {
          if (blames_path(error.code())) {
            worker_context.stack().paths.path_died(peer, error, worker_context.worker().now());
          }
        });
  }
  use(std::make_unique<EndpointSocket>(std::move(endpoint)), *events_);
}

void DialledSocket::use_tcp(std::string reason) {
  tcp_reason_ = std::move(reason);
  relay_ = std::make_unique<Relay>(*this);
  use(worker_context_.stack().tcp->connect(worker_context_.worker(), options_), *relay_);
  if (probe_timer_) {
    schedule_probe(worker_context_.stack().settings.probe_interval);
  }
}

void DialledSocket::use(std::unique_ptr<ConnectedSocket> socket, SocketEvents& events) {
  inner_ = std::move(socket);
  inner_->start(events);
  inner_->set_receiving(receiving_);
  if (!destination_.empty()) {
    inner_->receive_into(std::move(destination_));
  }
  if (shut_down_) {
    inner_->shutdown();
  }
}

// Looking for the way back to RDMA

void DialledSocket::watch_for_better_path() {
  if (closed_ || probe_timer_ || (inner_ && !relay_)) {
    return;
  }
  probe_timer_ = worker_context_.worker().make_timer([this] { probe(); });
  if (relay_) {
    schedule_probe(worker_context_.stack().settings.probe_interval);
  }
}

void DialledSocket::schedule_probe(Duration least) {
  const TimePoint now = worker_context_.worker().now();
  const auto detour = worker_context_.stack().paths.detour(options_.peer, now);
  // The jitter keeps the peers of a daemon from all probing it at once.
  const Duration jitter = least * static_cast<int>(worker_context_.worker().random() % 256) / 1024;
  probe_timer_->set(std::max(now + least, detour ? detour->until : now) + jitter);
}

void DialledSocket::probe() {
  StackState& stack = worker_context_.stack();
  if (stack.paths.detour(options_.peer, worker_context_.worker().now())) {
    schedule_probe(stack.settings.probe_interval);
  } else if (!stack.devices.route_for(inner_->info().local)) {
    schedule_probe(stack.settings.probe_interval * kRouteCheckWait);
  } else {
    dial_ = std::make_unique<Dial>(worker_context_, options_, true,
                                   [this](const Dial::Outcome& outcome) { on_probed(outcome); });
  }
}

void DialledSocket::on_probed(const Dial::Outcome& outcome) {
  dial_.reset();
  if (outcome.endpoint) {
    outcome.endpoint->close();
    events_->on_better_path();
  } else {
    worker_context_.stack().paths.set_up_failed(options_.peer, outcome.error,
                                                worker_context_.worker().now());
    schedule_probe(worker_context_.stack().settings.probe_interval);
  }
}

// Passing calls on

void DialledSocket::send(BufferList& bytes) {
  if (inner_) {
    inner_->send(bytes);
  }
}

void DialledSocket::receive_into(BufferList destination) {
  if (inner_) {
    inner_->receive_into(std::move(destination));
  } else if (!closed_) {
    destination_ = std::move(destination);
  }
}

void DialledSocket::set_receiving(bool receiving) {
  receiving_ = receiving;
  if (inner_) {
    inner_->set_receiving(receiving);
  }
}

void DialledSocket::shutdown() {
  shut_down_ = true;
  if (inner_) {
    inner_->shutdown();
  }
}

void DialledSocket::stop_dialling() {
  closed_ = true;
  dial_.reset();
  probe_timer_.reset();
}

void DialledSocket::close() {
  stop_dialling();
  destination_.clear();
  if (inner_) {
    inner_->close();
  }
}

SocketInfo DialledSocket::info() const {
  SocketInfo info = inner_ ? inner_->info() : SocketInfo{.stack = "rdma", .peer = options_.peer};
  info.stack_reason = tcp_reason_;
  return info;
}

}  // namespace msgr::rdma
