#pragma once

#include "msg/Config.h"
#include "msg/Connection.h"

namespace msgr {

/// The header of a message that has begun to arrive, and the sizes of its sections. The header has
/// passed its integrity check.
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

  // The following run on the messenger's one dispatch thread, and may block. Every dispatcher in
  // the chain gets each event. An event comes after the messages that its connection had queued for
  // ms_dispatch() before it, and before the later ones.

  /// Return true if you have handled the message; to keep it, move it out of the argument. Return
  /// false, leaving it unchanged, to pass it to the next dispatcher.
  virtual bool ms_dispatch(MessagePtr& /*message*/) { return false; }
  /// This end has dialled the peer, and a session has begun or resumed.
  virtual void ms_handle_connect(const ConnectionRef& /*connection*/) {}
  /// The peer has dialled this end, and a session has begun or resumed.
  virtual void ms_handle_accept(const ConnectionRef& /*connection*/) {}
  /// The messenger ended the connection for good. Not called for mark_down() or shutdown().
  virtual void ms_handle_reset(const ConnectionRef& /*connection*/, const Error& /*reason*/) {}
  /// The peer of a lossless session has restarted or dropped its end of the session. The connection
  /// can still be used.
  virtual void ms_handle_remote_reset(const ConnectionRef& /*connection*/) {}
  /// A dial was turned away. The code of `reason` says why:
  /// - `refused`: nothing listens at the address.
  /// - `over_limit`: the peer is at one of its limits.
  /// - `missing_features`: the peer requires features that this end lacks.
  /// - `wrong_peer`: the peer's address is not the one that was dialled.
  /// As after any failed dial, the policy decides whether to dial again.
  virtual void ms_handle_refused(const ConnectionRef& /*connection*/, const Error& /*reason*/) {}
  /// Follows a send_message() that failed with a full queue, once that message would fit or the
  /// connection has closed. Unlike the other events, it does not wait for the connection's queued
  /// messages, so it comes even while delivery is paused.
  virtual void ms_handle_send_room(const ConnectionRef& /*connection*/) {}

  // The following run on the connection's worker thread, and must not block. Calls for different
  // connections may run at the same time.

  /// Return true to get the message through ms_fast_dispatch(), with no queue in between.
  virtual bool ms_can_fast_dispatch(const MessageHeader& /*header*/) const { return false; }
  virtual void ms_fast_dispatch(MessagePtr /*message*/) {}
  /// Like ms_handle_connect() and ms_handle_accept(), but called on the worker, before any message
  /// from the new socket is dispatched.
  virtual void ms_handle_fast_connect(const ConnectionRef& /*connection*/) {}
  virtual void ms_handle_fast_accept(const ConnectionRef& /*connection*/) {}
  /// Like ms_handle_send_room(), and just before it, for those that must not wait for the dispatch
  /// thread.
  virtual void ms_handle_fast_send_room(const ConnectionRef& /*connection*/) {}
  /// Called when a peer has dialled and authenticated, before it gets a connection or affects an
  /// existing one. Return an error to turn it away. If the code is `Errc::over_limit`, the peer
  /// dials again; any other code makes it end its session.
  virtual Error ms_authorize(const ConnectionInfo& /*peer*/) { return {}; }
  /// Lets you choose the memory that a message's data section is received into. Return exactly
  /// `incoming.data_bytes` bytes, or an empty list to let the messenger allocate them. It is called
  /// for sections of at least `ms_aligned_data_bytes`, after the throttles have admitted the
  /// message.
  ///
  /// The memory's contents are undefined until the message is dispatched. If the socket fails
  /// first, the messenger drops the memory once nothing can write to it any more, and calls this
  /// again if the peer resends the message.
  virtual BufferList ms_data_destination(const ConnectionRef& /*connection*/,
                                         const IncomingMessage& /*incoming*/) {
    return {};
  }

  // These three also run on the worker, and every dispatcher gets them. Unlike the other events,
  // they come even after mark_down() or shutdown().

  /// A message with a SendOptions::tag has ended as Outcome::not_sent, for whatever reason. It
  /// follows the message's `on_outcome`, and unlike that it costs no allocation.
  virtual void ms_handle_fast_unsent(const ConnectionRef& /*connection*/, uint64_t /*tag*/) {}
  /// The peer has restarted. session() has changed, and the messages that were discarded have had
  /// their outcomes. No message of the new session has been dispatched yet.
  virtual void ms_handle_fast_remote_reset(const ConnectionRef& /*connection*/) {}
  /// Comes once for every connection that was ever open, however it ends. All its messages have had
  /// their outcomes, every task that post() accepted has run, and connect_to() no longer finds it.
  /// `reason` is its last_error(). Nothing of the connection runs on the worker afterwards, except
  /// the completions of one-sided access, which may have to wait for a device.
  virtual void ms_handle_fast_close(const ConnectionRef& /*connection*/, const Error& /*reason*/) {}

  /// On the worker: the peer has begun Messenger::drain(). Finish what is under way, and begin
  /// nothing new on this socket.
  virtual void ms_handle_fast_peer_leaving(const ConnectionRef& /*connection*/) {}
  /// On the worker, again and again while we drain. Return true while you owe an answer on this
  /// connection, or await one. Once `receiving` is false, no answer can come any more.
  virtual bool ms_has_work_on(const ConnectionRef& /*connection*/, bool /*receiving*/) {
    return false;
  }

  /// In the caller of Messenger::reconfigure(), one call at a time. An error from the first refuses
  /// the whole change. The second comes once `config` is in force.
  virtual Error ms_check_config(const Config& /*config*/) { return {}; }
  virtual void ms_handle_config(const Config& /*config*/) {}

  /// Asked once, by Messenger::start(). Return true if this dispatcher speaks msgr's protocol for
  /// calls, so that peers are told; see ConnectionInfo::calls. At most one in a chain may.
  virtual bool ms_answers_calls() const { return false; }
  /// Asked once, by Messenger::start(), which logs each as a warning. They are for mistakes that
  /// were made in setting up this dispatcher, when it had no log to write to.
  virtual std::vector<std::string> ms_setup_warnings() const { return {}; }
};

}  // namespace msgr
