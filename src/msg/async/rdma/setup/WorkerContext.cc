#include "msg/async/rdma/setup/WorkerContext.h"

#include "msg/async/rdma/setup/Negotiation.h"

namespace msgr::rdma {

WorkerContext::WorkerContext(StackState& stack, Worker& worker,
                             const HandshakeLimit::Limits& limits)
    : stack_(stack), worker_(worker), handshake_limit_(worker, limits) {}

WorkerContext::~WorkerContext() = default;

Result<std::shared_ptr<DeviceContext>> WorkerContext::device_context_for(
    const std::shared_ptr<Device>& device) {
  for (LaneEntry& entry : device_contexts_) {
    if (&entry.device_context->device() == device.get() && !entry.device_context->has_failed()) {
      entry.was_unused = false;
      return entry.device_context;
    }
  }
  Result<std::shared_ptr<DeviceContext>> device_context =
      DeviceContext::create(stack_, worker_, tallies_, device);
  if (device_context) {
    device_contexts_.push_back({*device_context});
    if (!ticker_) {
      stack_.memory.start_ticking();
      ticker_ = worker_.make_timer([this] { tick(); });
      ticker_->set(worker_.now() + kTickInterval);
    }
  }
  return device_context;
}

Result<std::shared_ptr<Endpoint>> WorkerContext::create_link(const SocketAddress& local,
                                                             std::optional<Fabric> fabric,
                                                             bool client) {
  Result<Route> route = stack_.devices.route_for(local, fabric);
  if (!route) {
    return route.error();
  }
  Result<std::shared_ptr<DeviceContext>> device_context = device_context_for(route->device);
  if (!device_context) {
    return device_context.error();
  }
  return Endpoint::create(*std::move(device_context), *std::move(route), client);
}

void WorkerContext::accept(std::unique_ptr<ConnectedSocket> tcp,
                           std::shared_ptr<AcceptEvents> events) {
  if (draining_) {
    return;
  }
  Task start = [this, tcp = std::move(tcp), events = std::move(events)]() mutable {
    start_accepting(std::move(tcp), std::move(events));
  };
  if (!handshake_limit_.start_in_turn(std::move(start))) {
    stack_.log.write(
        LogLevel::warning,
        "closed a socket: too many wait for an RDMA handshake (ms_max_connections, ulimit -n)");
  }
}

void WorkerContext::start_accepting(std::unique_ptr<ConnectedSocket> tcp,
                                    std::shared_ptr<AcceptEvents> events) {
  const auto place = acceptances_.emplace(acceptances_.end(), *this);
  const auto turn = std::make_shared<HandshakeLimit::Place>();
  const auto end = [this, place, turn] {
    handshake_limit_.leave(*turn);
    acceptances_.erase(place);
  };
  *turn = handshake_limit_.enter([this, place, end] {
    if (place->has_heard()) {
      return false;
    }
    stack_.log.write(
        LogLevel::warning,
        "dropped an RDMA handshake that is silent while others wait (ms_max_handshakes)");
    end();
    return true;
  });
  place->start(std::move(tcp),
               [this, end, events = std::move(events)](std::unique_ptr<ConnectedSocket> socket) {
                 end();
                 if (socket) {
                   events->on_accepted(worker_, std::move(socket));
                 }
               });
}

void WorkerContext::tick() {
  for (LaneEntry& entry : device_contexts_) {
    entry.device_context->tick();
    const bool unused = entry.device_context.use_count() == 1;
    if (unused && (entry.was_unused || entry.device_context->has_failed())) {
      entry.device_context.reset();
    }
    entry.was_unused = unused;
  }
  std::erase_if(device_contexts_, [](const LaneEntry& entry) { return !entry.device_context; });
  stack_.devices.close_failed();
  stack_.memory.tick(worker_.now());
  if (device_contexts_.empty()) {
    stop_ticking();
  } else {
    ticker_->set(worker_.now() + kTickInterval);
  }
}

void WorkerContext::stop_ticking() {
  if (ticker_) {
    stack_.memory.stop_ticking();
    ticker_.reset();
  }
}

void WorkerContext::drain(Task done) {
  draining_ = true;
  on_drained_ = std::move(done);
  handshake_limit_.close();
  acceptances_.clear();
  drain_timer_ = worker_.make_timer([this] { continue_drain(); });
  drain_timer_->set(worker_.now());
}

// Every endpoint is closed by now, and its teardown has a deadline.
void WorkerContext::continue_drain() {
  if (std::ranges::any_of(device_contexts_, [](const LaneEntry& entry) {
        return entry.device_context->has_links();
      })) {
    drain_timer_->set(worker_.now() + std::chrono::milliseconds(2));
    return;
  }
  device_contexts_.clear();
  stop_ticking();
  worker_.post(std::move(on_drained_));
  drain_timer_.reset();
}

}  // namespace msgr::rdma
