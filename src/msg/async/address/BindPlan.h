#pragma once

#include <functional>
#include <vector>

#include "msg/Messenger.h"

namespace msgr {

/// The addresses that one bind() listens on and publishes. In `publish` and `aliases`, port 0
/// stands for the port that the address at the same position in `listen` gets.
struct BindPlan {
  AddressList listen;
  /// What peers are told to dial; empty means `listen`.
  AddressList publish{};
  /// Other addresses that peers may dial, although they are not published.
  AddressList aliases{};
  /// Used in place of `listen` and `publish` if a port is busy that came from an option and not
  /// from the program. Empty if no port came from an option.
  AddressList listen_if_busy{};
  AddressList publish_if_busy{};
  bool share_port = false;
};

using ListInterfaces = std::function<std::vector<SocketAddress>()>;

/// Fills in what `given` leaves open from public_addr, public_network and related options. A value
/// that cannot be used is only a warning, since one file serves many hosts and programs.
/// `interfaces` is called only if one of those options is set.
BindPlan plan_bind(const BindOptions& given, Network network, const Config& config,
                   const Logger& log, const ListInterfaces& interfaces);

}  // namespace msgr
