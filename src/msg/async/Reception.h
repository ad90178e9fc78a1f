#pragma once

#include "msg/async/core/MessengerCore.h"

namespace msgr {

/// Spreads the sockets that listeners accept over the workers, starts their handshakes, and takes
/// each peer's request to the connection that must judge it.
std::shared_ptr<AcceptEvents> make_reception(std::shared_ptr<MessengerCore> core);

}  // namespace msgr
