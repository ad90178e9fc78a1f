#include "msg/async/rdma/queues/DeviceContext.h"

#include <fmt/core.h>

#include <algorithm>

namespace msgr::rdma {
namespace {

size_t srq_depth(const ibv_device_attr& limits, size_t wanted) {
  return std::min<size_t>(wanted, std::min(limits.max_srq_wr, limits.max_cqe));
}

}  // namespace

Result<std::shared_ptr<DeviceContext>> DeviceContext::create(StackState& stack, Worker& worker,
                                                             WorkerTallies& tallies,
                                                             std::shared_ptr<Device> device) {
  const Result<MemoryPlan> plan = stack.memory.plan(*device);
  if (!plan) {
    return plan.error();
  }
  std::shared_ptr<DeviceContext> context(
      new DeviceContext(stack, worker, tallies, std::move(device), *plan));
  if (Error error = context->start(context)) {
    return error;
  }
  return context;
}

DeviceContext::DeviceContext(StackState& stack, Worker& worker, WorkerTallies& tallies,
                             std::shared_ptr<Device> device, const MemoryPlan& plan)
    : stack_(stack),
      worker_(worker),
      tallies_(tallies),
      device_(std::move(device)),
      serial_(device_->next_serial()),
      uses_srq_(stack.settings.use_srq && device_->has_srq()),
      bulk_bytes_(plan.bulk_bytes),
      receive_pool_(
          std::in_place, stack.memory, device_, stack.settings,
          uses_srq_ ? srq_depth(device_->limits(), plan.receive_buffers) : plan.receive_buffers),
      send_pool_(std::in_place, stack.memory, device_, stack.settings, plan.send_buffers),
      send_buffers_(*send_pool_),
      budget_(receive_pool_->max_slots()) {}

// The queues go before the memory that is posted on them. Unsubscribing lets the device close.
DeviceContext::~DeviceContext() {
  events_.reset();
  {
    const auto lock = device_->lock_out_events();
    srq_.reset();
  }
  completions_.reset();
  receive_pool_.reset();
  send_pool_.reset();
  windows_.clear();
  device_->unsubscribe(serial_);
}

Error DeviceContext::start(const std::shared_ptr<DeviceContext>& self) {
  const auto pass_on = [worker = &worker_, weak = std::weak_ptr(self)](const DeviceEvent& event) {
    worker->post([weak, event] {
      if (const std::shared_ptr<DeviceContext> context = weak.lock()) {
        context->on_event(event);
      }
    });
  };
  if (!device_->subscribe(serial_, pass_on)) {
    return {Errc::device_failed, device_->name() + " has failed; see the kernel's log"};
  }
  const auto read_events = [this] {
    device_->read_events();
    if (!device_->has_failed()) {
      events_->want_readable();
    }
  };
  // Every worker watches, since any of them may be the only one to use the device.
  if (Error error = watch_events(worker_, device_->context()->async_fd, read_events, events_)) {
    return error;
  }

  completions_.emplace(*device_, serial_, static_cast<Handler&>(*this));
  if (Error error = completions_->start(worker_, stack_.worker_indexes.at(&worker_))) {
    return error;
  }
  if (Error error = send_pool_->reserve(1)) {
    return error;
  }
  return uses_srq_ ? create_srq() : Error();
}

Error DeviceContext::create_srq() {
  const Result<ibv_cq*> queue = completions_->reserve(receive_pool_->max_slots());
  if (!queue) {
    return queue.error();
  }
  srq_completions_ = *queue;
  ibv_srq_init_attr attributes{};
  attributes.srq_context = reinterpret_cast<void*>(serial_);
  attributes.attr.max_wr = receive_pool_->max_slots();
  attributes.attr.max_sge = 1;
  srq_.reset(ibv_create_srq(device_->domain(), &attributes));
  if (!srq_) {
    return device_->error(errno, "ibv_create_srq");
  }
  shared_receives_.emplace(*receive_pool_, *device_, srq_.get());
  return {};
}

std::optional<Pinned> DeviceContext::pinned(Buffer (PinnedMemory::*allocate)(size_t), size_t size) {
  Buffer block;
  try {
    block = (stack_.memory.*allocate)(size);
  } catch (const std::bad_alloc&) {
    return std::nullopt;
  }
  ibv_mr* region = pin(block);
  return region != nullptr ? std::optional(Pinned{std::move(block), region}) : std::nullopt;
}

void DeviceContext::remove(uint32_t queue_pair) {
  handlers_.erase(queue_pair);
  if (handlers_.empty()) {
    windows_.clear();
  }
}

void DeviceContext::abandon_queue_pair(std::vector<Buffer> buffers, size_t other_bytes) {
  stack_.memory.quarantine(std::move(buffers), other_bytes);
  fail({Errc::device_failed,
        "ibv_destroy_qp failed on " + device_->name() + "; see the kernel's log"});
}

void DeviceContext::on_completions(std::span<const ibv_wc> completions) {
  for (const ibv_wc& completion : completions) {
    Slot* slot = ReceiveQueue::slot_of(completion);
    if (const auto found = handlers_.find(completion.qp_num); found != handlers_.end()) {
      found->second->on_completion(completion, slot);
    } else if (slot != nullptr && shared_receives_) {
      recycle(slot);
    }
  }
}

void DeviceContext::on_event(const DeviceEvent& event) {
  if (event.type == IBV_EVENT_DEVICE_FATAL || event.serial == serial_) {
    fail({Errc::device_failed, fmt::format("{} reported \"{}\"; see the kernel's log",
                                           device_->name(), ibv_event_type_str(event.type))});
  } else if (event.serial == 0) {
    check_routes();
  } else if (const auto found = handlers_.find(event.queue_pair); found != handlers_.end()) {
    found->second->on_event(event);
  }
}

// A port event may be older than the queue pairs, so the present routes decide which ones fail.
void DeviceContext::check_routes() {
  const Route* checked = nullptr;
  bool good = false;
  for (const auto& [number, handler] : handlers_) {
    const Route& route = handler->route();
    if (checked == nullptr || !route.same_path(*checked) || route.mtu != checked->mtu) {
      checked = &route;
      good = stack_.devices.still_has(route);
    }
    if (!good) {
      handler->fail({Errc::unreachable,
                     route.name() + " went down, or its address changed; see `msgr devices`"});
    }
  }
}

void DeviceContext::fail(const Error& error) {
  failed_ = true;
  events_.reset();  // This worker's next device context will watch the same descriptor.
  for (const auto& [number, handler] : handlers_) {
    handler->fail(error);
  }
}

void DeviceContext::tick() {
  receive_pool_->trim();
  // Only messages take buffers off the SRQ. If it holds far more than are promised, the peers take
  // turns to be asked for as many messages as it holds buffers.
  const ReceiveQueue* queue = shared_receives();
  const bool bloated =
      queue != nullptr && receive_pool_->could_shrink_to(queue->promised() * 5 / 4 + 16);
  size_t turn = handlers_.empty() ? 0 : ++ticks_ % handlers_.size();
  for (const auto& [number, handler] : handlers_) {
    handler->tick(bloated && turn == 0 ? queue->posted() : 0);
    --turn;
  }
  send_buffers_.tick();
  windows_.trim();
}

}  // namespace msgr::rdma
