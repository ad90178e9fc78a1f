#include "msg/async/rdma/device/DeviceList.h"

#include <fmt/format.h>

#include <algorithm>

#include "msg/async/rdma/device/Netlink.h"

namespace msgr::rdma {
namespace {

bool allows_version(RoceChoice choice, const Port& port, const Route& route) {
  const bool is_v1 = route.fabric == Fabric::roce_v1;
  switch (choice) {
    case RoceChoice::only_v1:
      return is_v1;
    case RoceChoice::only_v2:
      return !is_v1;
    case RoceChoice::prefer_v1:
      return is_v1 || std::ranges::count(port.routes, Fabric::roce_v1, &Route::fabric) == 0;
    case RoceChoice::prefer_v2:
      break;
  }
  return true;
}

/// Under an RDMA cgroup a device may open, and then refuse all that a connection needs.
Error try_a_queue(Device& device) {
  errno = 0;
  const Owned<ibv_cq> queue(ibv_create_cq(device.context(), 1, nullptr, nullptr, 0));
  return queue ? Error() : device.error(errno, "ibv_create_cq");
}

Problem device_problem(const Error& error) {
  const std::string& text = error.message();
  if (error.code() == Errc::not_supported) {
    return {text, "use a RoCE, InfiniBand or iWARP device, or TCP on this one"};
  }
  // verbs_error() puts the remedy after a semicolon.
  const size_t end = text.find("; ");
  return {text.substr(0, end), end != text.npos ? text.substr(end + 2) : "see the kernel's log"};
}

}  // namespace

bool DeviceList::refresh_if_changed() {
  asked_ = true;
  bool changed = !refreshed_;
  for (const Entry& entry : entries_) {
    if (entry.device) {
      entry.device->read_events();
      changed = entry.device->take_changed() || changed;
    }
  }
  if (changed) {
    refresh();
  }
  return changed;
}

void DeviceList::refresh() {
  refreshed_ = std::chrono::steady_clock::now();
  std::optional<Result<Interfaces>> interfaces;  // Not read on a host without a device.
  const auto ask = [&](Entry& entry) {
    if (entry.device && !entry.device->has_failed()) {
      if (!interfaces) {
        interfaces.emplace(read_interfaces());
      }
      Result<std::vector<Port>> ports = query_ports(entry.device, *interfaces, filter_.partition);
      entry.error = ports.error();
      entry.ports = ports ? *std::move(ports) : std::vector<Port>();
    }
  };
  std::ranges::for_each(entries_, ask);
  // A device that has failed may be back under the same name.
  std::erase_if(entries_, [this](const Entry& entry) {
    if (entry.has_failed()) {
      entry.device->close_if_failed();
      failed_.push_back(entry.device);
    }
    return !entry.device || entry.has_failed();
  });
  const auto known = std::ssize(entries_);
  add_new_devices();
  if (on_opening_ && std::any_of(entries_.begin() + known, entries_.end(),
                                 [](const Entry& entry) { return entry.device != nullptr; })) {
    on_opening_();
  }
  std::for_each(entries_.begin() + known, entries_.end(), ask);
  warn_of_roce_v1();
}

void DeviceList::add_new_devices() {
  int count = 0;
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(&count),
                                                                  ibv_free_device_list);
  // ENOSYS means a kernel without RDMA.
  listing_error_ =
      list || errno == ENOSYS ? Error() : verbs_error(errno, "ibv_get_device_list", "this host");
  for (int index = 0; list && index < count; ++index) {
    const std::string name = ibv_get_device_name(list.get()[index]);
    if ((filter_.device.empty() || name == filter_.device) &&
        std::ranges::find(entries_, name, &Entry::name) == entries_.end()) {
      const Result<std::shared_ptr<Device>> device = Device::open(list.get()[index]);
      entries_.push_back(
          {.name = name, .device = device ? *device : nullptr, .error = device.error()});
    }
  }
}

void DeviceList::close_failed() {
  const std::lock_guard lock(mutex_);
  if (std::ranges::any_of(entries_, &Entry::has_failed)) {
    refresh();
  }
  std::erase_if(failed_, [](const std::shared_ptr<Device>& device) {
    device->close_if_failed();
    return device.use_count() == 1;
  });
}

void DeviceList::on_opening(Task hook) {
  const std::lock_guard lock(mutex_);
  on_opening_ = std::move(hook);
}

std::optional<std::vector<std::shared_ptr<Device>>> DeviceList::release_if_idle(
    bool (*busy)(Device&)) {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Device>> devices = failed_;
  for (const Entry& entry : entries_) {
    if (entry.device) {
      devices.push_back(entry.device);
    }
  }
  if (std::exchange(asked_, false) ||
      std::ranges::any_of(devices, [busy](const auto& device) { return busy(*device); })) {
    return std::nullopt;
  }
  entries_.clear();
  failed_.clear();
  refreshed_.reset();
  return devices;
}

bool DeviceList::allows(const Port& port, const Route& route) const {
  return (filter_.port == 0 || route.port == filter_.port) &&
         (!filter_.gid_index || route.gid_index == *filter_.gid_index) &&
         (!filter_.gid || route.gid == to_gid(*filter_.gid)) &&
         (!is_roce(route.fabric) || allows_version(filter_.roce, port, route));
}

bool DeviceList::is_usable(const Route& route) const {
  return route.is_addressable() || filter_.names_gid();
}

void DeviceList::warn_of_roce_v1() {
  if (filter_.roce != RoceChoice::prefer_v1 || !log_) {
    return;
  }
  const std::vector<Route> routes = allowed_routes();
  if (const auto v1 = std::ranges::find(routes, Fabric::roce_v1, &Route::fabric);
      v1 != routes.end()) {
    log_->write(LogLevel::warning,
                fmt::format("ms_async_rdma_roce_ver = 1 selects RoCE v1 on {}, whereas in Ceph 1 "
                            "means v2; write v1 or v2 to say which is meant",
                            v1->name()));
    log_.reset();
  }
}

std::vector<Route> DeviceList::allowed_routes() const {
  std::vector<Route> routes;
  for (const Entry& entry : entries_) {
    for (const Port& port : entry.ports) {
      std::ranges::copy_if(port.routes, std::back_inserter(routes), [&](const Route& route) {
        return port.is_active() && allows(port, route);
      });
    }
  }
  return routes;
}

std::optional<Route> DeviceList::best_route(const SocketAddress& local,
                                            std::optional<Fabric> fabric) const {
  const Gid ip = to_gid(local);
  const uint32_t scope = local.family() == AF_INET6
                             ? reinterpret_cast<const sockaddr_in6*>(local.native())->sin6_scope_id
                             : 0;
  const auto holds_ip = [&](const Route& route) {
    return route.ip == ip && (scope == 0 || scope == route.interface);
  };
  std::vector<Route> routes = allowed_routes();
  std::erase_if(routes, [&](const Route& route) {
    return !holds_ip(route) && route.ip != Gid{} && !(is_roce(route.fabric) && filter_.names_gid());
  });
  const auto best = std::ranges::max_element(routes, {}, [&](const Route& route) {
    return std::tuple(holds_ip(route), route.fabric == fabric, route.fabric == Fabric::roce_v2,
                      route.has_interface_mac);
  });
  return best != routes.end() ? std::optional(*best) : std::nullopt;
}

Result<Route> DeviceList::route_for(const SocketAddress& local, std::optional<Fabric> fabric) {
  const std::lock_guard lock(mutex_);
  const bool fresh = refresh_if_changed();
  std::optional<Route> route = best_route(local, fabric);
  // No event announces a new device, nor a new address on an InfiniBand interface.
  const bool doubtful =
      !route || (route->ip == Gid{} &&
                 std::chrono::steady_clock::now() - *refreshed_ > std::chrono::seconds(1));
  if (doubtful && !fresh) {
    refresh();
    route = best_route(local, fabric);
  }
  if (!route) {
    return no_route_error("no RDMA device serves " + local.host());
  }
  return *std::move(route);
}

bool DeviceList::still_has(const Route& route) {
  const std::lock_guard lock(mutex_);
  refresh_if_changed();
  return std::ranges::any_of(allowed_routes(),
                             [&](const Route& known) { return known.same_path(route); });
}

Result<std::vector<std::shared_ptr<Device>>> DeviceList::usable_devices() {
  const std::lock_guard lock(mutex_);
  const auto collect = [this] {
    std::vector<std::shared_ptr<Device>> devices;
    for (const Route& route : allowed_routes()) {
      if (is_usable(route) && (devices.empty() || devices.back() != route.device)) {
        devices.push_back(route.device);
      }
    }
    return devices;
  };
  if (!refresh_if_changed() && collect().empty()) {
    refresh();
  }
  if (auto devices = collect(); !devices.empty()) {
    return devices;
  }
  return no_route_error("there is no usable RDMA device");
}

Problem DeviceList::why_none() const {
  if (listing_error_) {
    return {listing_error_.message(), "check that /sys and /dev/infiniband are visible"};
  }
  if (entries_.empty() && !filter_.device.empty()) {
    return {fmt::format("ms_async_rdma_device_name is '{}', and this host has no such device",
                        filter_.device),
            "choose one that `msgr devices` lists, or leave the option empty"};
  }
  if (entries_.empty()) {
    return {"this host has no RDMA device",
            "load the card's driver and install ibverbs-providers, or try RDMA without a card "
            "through scripts/rdma-vm"};
  }
  std::vector<std::string> causes;
  std::vector<std::string> remedies;
  const auto add = [&](std::string cause, const std::string& remedy) {
    causes.push_back(std::move(cause));
    if (std::ranges::find(remedies, remedy) == remedies.end()) {
      remedies.push_back(remedy);
    }
  };
  for (const Entry& entry : entries_) {
    if (entry.error) {
      const Problem problem = device_problem(entry.error);
      add(problem.cause, problem.remedy);
    }
    for (const Port& port : entry.ports) {
      const std::string name = fmt::format("{} port {}", entry.name, port.number);
      if (const Problem problem = diagnose(port)) {
        add(name + ": " + problem.cause, problem.remedy);
      } else if (std::ranges::none_of(port.routes,
                                      [&](const Route& route) { return allows(port, route); })) {
        add(name + " is ruled out by ms_async_rdma_port_num, _gid_idx, _local_gid or _roce_ver",
            "see `msgr devices`");
      }
    }
  }
  return {fmt::to_string(fmt::join(causes, "; ")),
          remedies.empty() ? "see `msgr devices`" : fmt::to_string(fmt::join(remedies, "; or "))};
}

Error DeviceList::no_route_error(const std::string& what) const {
  Problem problem = why_none();
  const std::vector<Route> routes = allowed_routes();
  const auto usable =
      std::ranges::find_if(routes, [this](const Route& route) { return is_usable(route); });
  if (usable != routes.end()) {
    problem.remedy = fmt::format("use an address that `msgr devices` lists, such as {} on {}",
                                 gid_text(usable->ip), usable->name());
  }
  return {Errc::no_device, fmt::format("{}{}{}; {}; or set ms_type to async+posix", what,
                                       problem ? ": " : "", problem.cause, problem.remedy)};
}

DeviceReport DeviceList::report() {
  const std::lock_guard lock(mutex_);
  refresh();
  for (Entry& entry : entries_) {
    if (entry.device && !entry.error) {
      entry.error = try_a_queue(*entry.device);
    }
  }
  const bool usable = std::ranges::any_of(entries_, [](const Entry& entry) {
    return !entry.error &&
           std::ranges::any_of(entry.ports, [](const Port& port) { return !diagnose(port); });
  });
  DeviceReport report{.problem = usable ? Problem() : why_none()};
  for (const Entry& entry : entries_) {
    DeviceInfo& info = report.devices.emplace_back();
    info.name = entry.name;
    info.has_shared_receive_queues = entry.device && entry.device->has_srq();
    info.has_memory_windows = entry.device && entry.device->has_windows();
    std::ranges::transform(entry.ports, std::back_inserter(info.ports), describe);
    if (entry.error) {
      info.problem = device_problem(entry.error);
    }
  }
  return report;
}

}  // namespace msgr::rdma
