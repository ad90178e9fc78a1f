#pragma once

#include "msg/async/core/MessengerCore.h"

namespace msgr {

/// Spreads the sockets that listeners accept over the workers, and starts their handshakes.
std::shared_ptr<AcceptEvents> make_reception(std::shared_ptr<MessengerCore> core);

}  // namespace msgr
