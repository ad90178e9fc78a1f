#include "msg/async/rdma/setup/WorkerContext.h"

#include <algorithm>

namespace msgr::rdma {

WorkerContext::WorkerContext(StackState& stack, Worker& worker) : stack_(stack), worker_(worker) {
  if (stack_.memory.add_worker(worker_)) {
    idle_closer_.emplace(stack_.devices, worker_);
  }
}

Result<std::shared_ptr<DeviceContext>> WorkerContext::device_context_for(
    const std::shared_ptr<Device>& device) {
  for (DeviceInUse& entry : devices_) {
    if (entry.device == device && !entry.context->has_failed()) {
      entry.was_unused = false;
      return entry.context;
    }
  }
  Result<std::shared_ptr<DeviceContext>> device_context =
      DeviceContext::create(stack_, worker_, tallies_, device);
  if (device_context) {
    devices_.push_back({device, *device_context});
    stack_.memory.start_using(device);
  } else if (std::ranges::find(retired_, device) == retired_.end()) {
    retired_.push_back(device);
  }
  if (!ticker_) {
    ticker_ = worker_.make_timer([this] { tick(); });
    ticker_->set(worker_.now() + kTickInterval);
  }
  return device_context;
}

Result<std::shared_ptr<Endpoint>> WorkerContext::create_endpoint(const SocketAddress& local,
                                                                 std::optional<Fabric> fabric,
                                                                 bool client) {
  Result<Route> route = stack_.devices.route_for(local, fabric);
  if (!route) {
    return route.error();
  }
  Result<std::shared_ptr<DeviceContext>> device_context = device_context_for(route->device);
  if (!device_context && route->device->is_closed() && !route->device->has_failed()) {
    // This thread was held up for so long that the device counted as idle.
    route = stack_.devices.route_for(local, fabric);
    device_context = route ? device_context_for(route->device) : route.error();
  }
  if (!device_context) {
    return device_context.error();
  }
  return Endpoint::create(*std::move(device_context), *std::move(route), client);
}

void WorkerContext::retire(DeviceInUse& entry) {
  entry.context.reset();
  stack_.memory.stop_using(entry.device);
  retired_.push_back(std::move(entry.device));
}

void WorkerContext::forget_retired() {
  std::erase_if(devices_, [](const DeviceInUse& entry) { return !entry.context; });
  std::erase_if(retired_, [](const auto& device) { return !device->has_background_work(); });
}

void WorkerContext::tick() {
  for (DeviceInUse& entry : devices_) {
    entry.context->tick();
    const bool unused = entry.context.use_count() == 1;
    if (unused && (entry.was_unused || entry.context->has_failed())) {
      retire(entry);
    }
    entry.was_unused = unused;
  }
  forget_retired();
  stack_.devices.close_failed();
  stack_.memory.tick(worker_.now());
  if (devices_.empty() && retired_.empty()) {
    ticker_.reset();
  } else {
    ticker_->set(worker_.now() + kTickInterval);
  }
}

void WorkerContext::drain(Task done) {
  if (idle_closer_) {
    idle_closer_->stop();
  }
  on_drained_ = std::move(done);
  drain_timer_ = worker_.make_timer([this] { continue_drain(); });
  drain_timer_->set(worker_.now());
}

// Every endpoint is closed by now, and its teardown has a deadline.
void WorkerContext::continue_drain() {
  for (DeviceInUse& entry : devices_) {
    if (!entry.context->has_queue_pairs()) {
      retire(entry);
    }
  }
  forget_retired();
  if (!devices_.empty() || !retired_.empty()) {
    drain_timer_->set(worker_.now() + std::chrono::milliseconds(2));
    return;
  }
  ticker_.reset();
  worker_.post(std::move(on_drained_));
  drain_timer_.reset();
}

}  // namespace msgr::rdma
