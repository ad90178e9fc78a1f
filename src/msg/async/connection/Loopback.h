#pragma once

// A messenger's connection to itself has no socket: what is sent goes straight to the receiver.

#include "msg/async/connection/Receiver.h"
#include "msg/async/connection/Sender.h"

namespace msgr {

/// Fills in what a handshake would have established.
ConnectionInfo as_loopback(ConnectionInfo info, MessengerCore& core);

struct LoopbackTurn {
  bool delivered = false;
  bool cut_short = false;  ///< It stopped only to give the worker's other connections their turn.
};
/// On the connection's worker. Answers a keepalive, and delivers some messages.
LoopbackTurn run_loopback(Status& status, Sender& sender, Receiver& receiver);

}  // namespace msgr
