#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <vector>

#include "msg/Devices.h"
#include "msg/Log.h"
#include "msg/async/rdma/device/Ports.h"
#include "msg/async/rdma/device/RdmaSettings.h"

namespace msgr::rdma {

/// The devices of one stack. They are opened when first needed, and asked again after an event or
/// when an address is not found. Thread-safe.
class DeviceList {
 public:
  explicit DeviceList(RouteFilter filter, std::optional<Logger> log = {})
      : filter_(std::move(filter)), log_(std::move(log)) {}

  /// The route for a connection from `local`, on the peer's fabric if there is a choice.
  Result<Route> route_for(const SocketAddress& local, std::optional<Fabric> fabric = {});
  /// Whether `route` still exists, unchanged.
  bool still_has(const Route& route);
  /// The devices with a port that connections can use, or an error that says why there is none.
  Result<std::vector<std::shared_ptr<Device>>> usable_devices();
  /// Leaves out the locked-memory limit.
  DeviceReport report();

  /// Closes the devices that have failed and are no longer in use.
  void close_failed();

  /// `hook` is called on any thread, with the list locked, when devices may have been opened.
  void on_opening(Task hook);
  /// Forgets every device, and returns them, if none was asked for since the last call and `busy`
  /// is false for each. The next question opens them anew.
  std::optional<std::vector<std::shared_ptr<Device>>> release_if_idle(bool (*busy)(Device&));

 private:
  struct Entry {
    std::string name;
    std::shared_ptr<Device> device{};  // Null if it cannot be opened.
    std::vector<Port> ports{};
    Error error{};

    bool has_failed() const { return device && device->has_failed(); }
  };

  bool refresh_if_changed();
  void refresh();
  void add_new_devices();
  void warn_of_roce_v1();
  bool allows(const Port& port, const Route& route) const;
  bool is_usable(const Route& route) const;
  std::vector<Route> allowed_routes() const;
  std::optional<Route> best_route(const SocketAddress& local, std::optional<Fabric> fabric) const;
  Problem why_none() const;
  Error no_route_error(const std::string& what) const;

  const RouteFilter filter_;
  std::mutex mutex_;
  std::optional<Logger> log_;  // Until it has had its one warning.
  std::optional<std::chrono::steady_clock::time_point> refreshed_;
  std::vector<Entry> entries_;
  Error listing_error_;
  std::vector<std::shared_ptr<Device>> failed_;
  Task on_opening_;
  bool asked_ = false;
};

}  // namespace msgr::rdma
