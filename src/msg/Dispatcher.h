#pragma once

#include "msg/Connection.h"

namespace msgr {

/// A verified header, and the sizes of the sections that have yet to arrive.
struct IncomingMessage : MessageHeader {
  size_t front_bytes = 0;
  size_t middle_bytes = 0;
  size_t data_bytes = 0;
};

/// Receives a messenger's messages and events. Override only what you need. It must live until
/// Messenger::wait() has returned or the messenger is destroyed. No callback holds a library
/// lock, and none may throw.
class MSGR_API Dispatcher {
 public:
  virtual ~Dispatcher() = default;

  // On the messenger's one dispatch thread. These may block. An event reaches every dispatcher
  // in the chain, and keeps its place among its connection's messages.

  /// Return true to claim the message, and move from it to keep it. Return false, leaving it
  /// alone, to offer it to the next dispatcher.
  virtual bool ms_dispatch(MessagePtr& /*message*/) { return false; }
  /// A dial made or resumed the session.
  virtual void ms_handle_connect(const ConnectionRef& /*connection*/) {}
  /// The peer's dial made or resumed the session.
  virtual void ms_handle_accept(const ConnectionRef& /*connection*/) {}
  /// The messenger ended the connection for good. Not called for mark_down() or shutdown().
  virtual void ms_handle_reset(const ConnectionRef& /*connection*/, const Error& /*reason*/) {}
  /// The peer of a lossless session restarted or dropped its end. The handle stays usable.
  virtual void ms_handle_remote_reset(const ConnectionRef& /*connection*/) {}
  /// A dial was turned away: nothing listens (`Errc::refused`), the peer is at a limit
  /// (`over_limit`), requires features (`missing_features`) or has another address (`wrong_peer`).
  /// The policy then decides, as for any failed dial.
  virtual void ms_handle_refused(const ConnectionRef& /*connection*/, const Error& /*reason*/) {}
  /// After send_message() reported a full queue: there is room for that message again, or the
  /// connection has closed. Alone among the events it does not wait for queued messages, so it
  /// comes while delivery is paused.
  virtual void ms_handle_send_room(const ConnectionRef& /*connection*/) {}

  // On the connection's worker, so concurrently for different connections. These must not block.

  /// Return true to get the message through ms_fast_dispatch(), with no queue in between.
  virtual bool ms_can_fast_dispatch(const MessageHeader& /*header*/) const { return false; }
  virtual void ms_fast_dispatch(MessagePtr /*message*/) {}
  /// As ms_handle_connect() and ms_handle_accept(), before the socket's first message.
  virtual void ms_handle_fast_connect(const ConnectionRef& /*connection*/) {}
  virtual void ms_handle_fast_accept(const ConnectionRef& /*connection*/) {}
  /// Return an error to turn away a peer that dialled, before it has a connection or touches an
  /// existing one. After `Errc::over_limit` it dials again; any other error ends its session.
  virtual Error ms_authorize(const ConnectionInfo& /*peer*/) { return {}; }
  /// Return exactly `incoming.data_bytes` of memory to have the data section received straight
  /// into it, or nothing to leave it to the messenger. Asked for sections of
  /// `ms_aligned_data_bytes` or more, once the throttles have admitted them. The contents are
  /// undefined until dispatch. After a fault the memory is released when I/O has stopped, and a
  /// replay asks again.
  virtual BufferList ms_data_destination(const ConnectionRef& /*connection*/,
                                         const IncomingMessage& /*incoming*/) {
    return {};
  }
};

}  // namespace msgr
