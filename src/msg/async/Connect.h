#pragma once

#include "msg/Messenger.h"
#include "msg/async/core/MessengerCore.h"

namespace msgr {

/// Any thread. Finds the connection to a peer, or makes one that dials it. One that cannot be made
/// is returned closed.
ConnectionRef find_or_dial(const std::shared_ptr<MessengerCore>& core, EntityType type,
                           const AddressList& addresses, const ConnectOptions& options);
ConnectionRef find_or_dial(const std::shared_ptr<MessengerCore>& core, EntityType type,
                           std::string_view host_and_port, const ConnectOptions& options);
/// Any thread. The same for the connection to the messenger itself.
ConnectionRef find_or_make_loopback(const std::shared_ptr<MessengerCore>& core);

}  // namespace msgr
