#pragma once

#include "msg/async/address/BindPlan.h"
#include "msg/async/core/MessengerCore.h"

namespace msgr {

/// The listening sockets of one bind(), which feed accepted sockets to Greeters.
class Listeners {
 public:
  /// Takes every address or none. On success they become the addresses of `core`.
  static Result<std::unique_ptr<Listeners>> open(MessengerCore& core, const BindPlan& plan,
                                                 const std::vector<uint16_t>& avoid_ports);

  Listeners(const Listeners&) = delete;
  Listeners& operator=(const Listeners&) = delete;
  /// Any thread. Sockets that were started close on their worker, a moment later.
  ~Listeners();

  const AddressList& bound() const { return bound_; }

  void start(std::shared_ptr<Activity> activity);

 private:
  Listeners() = default;

  AddressList bound_;
  std::vector<std::unique_ptr<ServerSocket>> sockets_;
  std::shared_ptr<Activity> activity_;
};

}  // namespace msgr
