#include "msg/async/rdma/setup/IdleCloser.h"

#include "msg/async/rdma/memory/PinnedMemory.h"

namespace msgr::rdma {

IdleCloser::IdleCloser(DeviceList& devices, Worker& worker) : devices_(devices), worker_(worker) {
  devices_.on_opening([&worker, weak = std::weak_ptr(self_)] {
    if (!weak.expired()) {
      worker.post([weak] {
        if (const std::shared_ptr<IdleCloser*> self = weak.lock()) {
          (*self)->start();
        }
      });
    }
  });
}

IdleCloser::~IdleCloser() {
  // The first call may only learn that a device was asked for.
  if (!release_if_idle()) {
    release_if_idle();
  }
  for (const std::shared_ptr<Device>& device : closing_) {
    device->close_now_if_unused();
  }
}

void IdleCloser::stop() {
  self_.reset();
  timer_.reset();
}

void IdleCloser::start() {
  if (!timer_) {
    timer_ = worker_.make_timer([this] { tick(); });
    timer_->set(worker_.now() + kTickInterval);
  }
}

bool IdleCloser::release_if_idle() {
  const auto released = devices_.release_if_idle([](Device& device) { return device.is_busy(); });
  if (released) {
    closing_.insert(closing_.end(), released->begin(), released->end());
  }
  return released.has_value();
}

void IdleCloser::tick() {
  // Until its thread has done, dropping a device would make the worker wait.
  std::erase_if(closing_, [](const std::shared_ptr<Device>& device) {
    return device->is_closed() && !device->has_background_work();
  });
  const bool idle = release_if_idle();
  for (const std::shared_ptr<Device>& device : closing_) {
    device->close_if_unused();
  }
  if (idle && closing_.empty()) {
    timer_.reset();
  } else {
    timer_->set(worker_.now() + kTickInterval);
  }
}

}  // namespace msgr::rdma
