#pragma once

#include "msg/Messenger.h"
#include "msg/async/core/MessengerCore.h"

namespace msgr {

/// Any thread. Finds the connection to a peer, or makes one that dials it. One that cannot be made
/// is returned closed.
ConnectionRef find_or_dial(const std::shared_ptr<MessengerCore>& core, EntityType type,
                           const AddressList& addresses, const ConnectOptions& options);

}  // namespace msgr
