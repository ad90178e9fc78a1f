#pragma once

#include <functional>
#include <vector>

#include "msg/Messenger.h"

namespace msgr {

/// What one bind() comes to. In `publish` and `aliases`, port 0 stands for the port that the
/// address at the same position in `listen` gets.
struct BindPlan {
  AddressList listen;
  /// What peers are told to dial; empty means `listen`.
  AddressList publish{};
  /// What else they may dial.
  AddressList aliases{};
  /// What replaces `listen` and `publish` if a port that only an option asked for is busy. Empty if
  /// there is no such port.
  AddressList listen_if_busy{};
  AddressList publish_if_busy{};
};

using ListInterfaces = std::function<std::vector<SocketAddress>()>;

/// Fills in what `given` leaves open from public_addr, public_network and their kin. A value that
/// cannot be used is a warning, since one file serves many hosts and programs. `interfaces` is
/// called only if one of those options is set.
BindPlan plan_bind(const BindOptions& given, Network network, const Config& config,
                   const Logger& log, const ListInterfaces& interfaces);

}  // namespace msgr
