#include "msg/async/rdma/device/Device.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace msgr::rdma {
namespace {

DeviceEvent copy_event(const ibv_async_event& event) {
  DeviceEvent copy{.type = event.event_type};
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      copy.queue_pair = event.element.qp->qp_num;
      copy.serial = address_of(event.element.qp->qp_context);
      break;
    case IBV_EVENT_CQ_ERR:
      copy.serial = address_of(event.element.cq->cq_context);
      break;
    case IBV_EVENT_SRQ_ERR:
      copy.serial = address_of(event.element.srq->srq_context);
      break;
    default:
      break;
  }
  return copy;
}

/// Flags do not tell: mlx4 reports a limit of 0 windows and irdma no type, and both have them,
/// while bnxt_re reports type 2 and cannot allocate one.
bool can_allocate_window(ibv_pd* domain) {
  return Owned<ibv_mw>(ibv_alloc_mw(domain, IBV_MW_TYPE_2)) != nullptr;
}

std::optional<unsigned> read_numa_node(const std::string& sysfs_path) {
  int node = -1;
  std::ifstream file(sysfs_path + "/device/numa_node");
  return file >> node && node >= 0 ? std::optional<unsigned>(node) : std::nullopt;
}

}  // namespace

Result<std::shared_ptr<Device>> Device::open(ibv_device* device) {
  std::shared_ptr<Device> self(new Device);
  self->name_ = ibv_get_device_name(device);
  self->sysfs_path_ = device->ibdev_path;
  self->iwarp_ = device->transport_type == IBV_TRANSPORT_IWARP;
  self->numa_node_ = read_numa_node(self->sysfs_path_);
  self->process_ = getpid();
  if (!self->iwarp_ && device->transport_type != IBV_TRANSPORT_IB) {
    return Error(Errc::not_supported, self->name_ + " has no reliable connected queue pairs");
  }
  self->context_ = ibv_open_device(device);
  if (self->context_ == nullptr) {
    return self->error(errno, "ibv_open_device");
  }
  if (const int number = ibv_query_device(self->context_, &self->limits_)) {
    return self->error(number, "ibv_query_device");
  }
  self->domain_ = ibv_alloc_pd(self->context_);
  if (self->domain_ == nullptr) {
    return self->error(errno, "ibv_alloc_pd");
  }
  if (Error error = make_nonblocking(self->context_->async_fd)) {
    return error;
  }
  self->has_windows_ = self->can_pull() && can_allocate_window(self->domain_);
  return self;
}

Device::~Device() {
  thread_.reset();  // Its tasks need the device open.
  close();
}

// A forked child shares the parent's kernel objects, so it must not destroy any.
void Device::close() {
  closed_ = true;
  if (context_ == nullptr || getpid() != process_) {
    return;
  }
  // What a failed device refuses to free, the kernel frees with the context.
  for (const auto& [region, receipt] : regions_) {
    ibv_dereg_mr(region);
  }
  if (domain_ != nullptr) {
    ibv_dealloc_pd(std::exchange(domain_, nullptr));
  }
  ibv_close_device(std::exchange(context_, nullptr));
  regions_.clear();
}

void Device::close_if_failed() {
  const std::lock_guard lock(mutex_);
  if (failed_ && !has_users() && !has_background_work()) {
    close();
  }
}

bool Device::is_busy() {
  if (getpid() != process_ || has_background_work()) {
    return true;
  }
  const std::lock_guard lock(mutex_);
  return has_users();
}

void Device::close_if_unused() {
  if (closed_) {
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    if (has_users() || has_background_work()) {
      return;
    }
    closed_ = true;
  }
  run_in_background([this] { close_now_if_unused(); });
}

void Device::close_now_if_unused() {
  if (getpid() == process_) {
    const std::lock_guard lock(mutex_);
    if (!has_users()) {
      close();
    }
  }
}

uint8_t Device::read_depth() const {
  return std::clamp(std::min(limits_.max_qp_rd_atom, limits_.max_qp_init_rd_atom), 0, 16);
}

Error Device::error(int number, std::string_view verb) {
  // A driver may remove its device without an event. This makes DeviceList query it again.
  if (number == EIO || number == ENODEV) {
    changed_ = true;
  }
  return verbs_error(number, verb, name_);
}

ibv_mr* Device::register_memory(MutableBytes memory, Ordering ordering,
                                std::shared_ptr<void> receipt) {
  std::unique_lock lock(mutex_);
  if (failed_ || closed_) {
    errno = EIO;
    return nullptr;
  }
  ++registering_;
  lock.unlock();
  // Relaxed ordering is among the flags that a kernel or driver ignores if it lacks them.
  const unsigned access = IBV_ACCESS_LOCAL_WRITE | (has_windows() ? IBV_ACCESS_MW_BIND : 0) |
                          (ordering == Ordering::relaxed ? IBV_ACCESS_RELAXED_ORDERING : 0);
  ibv_mr* region = ibv_reg_mr(domain_, memory.data(), memory.size(), access);
  const int number = errno;
  lock.lock();
  --registering_;
  if (region != nullptr) {
    regions_.emplace(region, std::move(receipt));
  }
  errno = number;
  return region;
}

void Device::deregister(ibv_mr* region) {
  if (getpid() != process_) {
    return;
  }
  std::unique_lock lock(mutex_);
  if (closed_) {
    close();  // The caller is about to free the memory, and the device's thread may be late.
    return;
  }
  const auto entry = regions_.extract(region);
  ++registering_;
  lock.unlock();
  ibv_dereg_mr(region);
  lock.lock();
  --registering_;
}

bool Device::subscribe(uint64_t serial, Subscriber subscriber) {
  const std::lock_guard lock(mutex_);
  return !failed_ && !closed_ && subscribers_.emplace(serial, std::move(subscriber)).second;
}

void Device::unsubscribe(uint64_t serial) {
  const std::lock_guard lock(mutex_);
  subscribers_.erase(serial);
}

void Device::read_events() {
  const std::lock_guard lock(mutex_);
  ibv_async_event event{};
  while (context_ != nullptr) {
    if (ibv_get_async_event(context_, &event) != 0) {
      if (errno != EAGAIN && errno != EINTR && !failed_) {
        announce({.type = IBV_EVENT_DEVICE_FATAL});
      }
      return;
    }
    const DeviceEvent copy = copy_event(event);
    ibv_ack_async_event(&event);
    announce(copy);
  }
}

void Device::declare_failed() {
  const std::lock_guard lock(mutex_);
  announce({.type = IBV_EVENT_DEVICE_FATAL});
}

void Device::announce(const DeviceEvent& event) {
  if (event.type == IBV_EVENT_DEVICE_FATAL) {
    failed_ = true;
  }
  if (event.serial == 0) {
    changed_ = true;
  }
  for (const auto& [serial, subscriber] : subscribers_) {
    subscriber(event);
  }
}

}  // namespace msgr::rdma
