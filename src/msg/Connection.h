#pragma once

#include <memory>
#include <string>

#include "msg/Address.h"
#include "msg/Entity.h"
#include "msg/Error.h"
#include "msg/Log.h"
#include "msg/Message.h"
#include "msg/RemoteKey.h"
#include "msg/Stats.h"

namespace msgr {

/// Gets an empty Error on success.
using Completion = Callback<void(const Error&)>;

struct SendOptions {
  /// Called exactly once for an accepted message, on a worker, and never for a refused one.
  Callback<void(Outcome)> on_outcome{};
  /// If not 0, the message is for that session only and never reaches a restarted peer. For a
  /// reply, pass the request's session().
  SessionId session = 0;
};

/// True if the message was accepted. Otherwise it is handed back with the reason: `queue_full`
/// (ms_handle_send_room() follows), `too_large`, `forked`, or `closed`.
struct [[nodiscard]] SendResult {
  Error error{};
  MessagePtr message{};

  explicit operator bool() const { return !error; }
};

enum class ConnectionState {
  connecting,  ///< Dialling, or waiting to dial again.
  ready,
  standby,  ///< A lossless session with no socket, until either end has something to send.
  closed,   ///< For good.
};

MSGR_API std::string_view to_string(ConnectionState state);

/// What the latest handshake established.
struct ConnectionInfo {
  EntityName peer_name;
  AddressList peer_addresses;
  /// The name that the peer proved, such as `client.admin`; empty if it proved none.
  std::string authenticated_name;
  uint64_t features = 0;  ///< The feature bits that both ends support.
  bool lossy = true;
  bool secure = false;  ///< Frames are encrypted.
  /// What carries the bytes: `posix`, `rdma`, `loopback`, or an added stack's name.
  std::string stack;
  /// Why `async+auto` fell back to TCP; otherwise empty.
  std::string stack_reason;
  SocketAddress local_socket;
  SocketAddress peer_socket;
};

/// The handle to a session with one peer, which may outlast many sockets. Any thread may call any
/// method, callbacks included, and none blocks. A handle may outlive its Messenger; it is then
/// closed. Dropping it does not close the connection.
class MSGR_API Connection {
 public:
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  /// Queues a message. An empty queue admits one of any legal size, as far as the limit on all
  /// the messenger's queues allows. A full one keeps a little room for `kPriorityHighest`.
  virtual SendResult send_message(MessagePtr message, SendOptions options = {}) = 0;
  /// Asks the peer for a sign of life. It counts as activity, and wakes a session from standby.
  virtual void send_keepalive() = 0;
  /// When the latest answer to send_keepalive() arrived; the clock's epoch if none has.
  virtual TimePoint last_keepalive_ack() const = 0;

  /// Closes at once, discarding what is queued in both directions, with no reset callback.
  /// `done` runs on the dispatch thread, and after it nothing more from this connection is
  /// dispatched. If the messenger has stopped, `done` runs in the caller.
  virtual void mark_down(Task done = {}) = 0;
  /// Refuses further messages, and closes once those accepted are acknowledged or, if lossy, the
  /// peer has read them. `done` runs as for mark_down(), with an error if the connection ended
  /// first. mark_down() cuts the wait short.
  virtual void close_after_flush(Completion done = {}) = 0;
  /// Makes the next fault, or being in standby, end the connection with a reset callback.
  virtual void mark_disposable() = 0;

  /// Stops dispatching this connection's messages and reading more of them. Called from one of
  /// its handlers, it takes effect before the next message on that path.
  virtual void pause_delivery() = 0;
  virtual void resume_delivery() = 0;

  /// Runs `task` on the connection's worker, in order with the caller's sends and never at the
  /// same time as its fast dispatch. Returns false, and drops the task, if the connection is
  /// closed.
  virtual bool post(Task task) = 0;
  /// The same after `delay`. Closing drops the tasks that are not due yet.
  virtual bool post_after(Duration delay, Task task) = 0;

  // One-sided access: by the device over RDMA, and otherwise carried in frames, as also in secure
  // mode and for memory that is not registered. Each `done` runs exactly once, on a worker, or as
  // for mark_down() once the connection has closed. Against Ceph it gets `Errc::not_supported`.

  /// Lets this connection's peer reach `memory` until the Exposure is revoked or the socket
  /// faults. If there is no socket yet, it waits for one.
  virtual void expose(Buffer memory, Access access, Callback<void(Result<Exposure>)> done) = 0;
  /// Transfers are never replayed, and have no order among themselves. Leave the local memory
  /// alone until `done`. After an error, part of the bytes may have moved. A message sent after a
  /// put has completed finds its bytes in place.
  virtual void put(const RemoteKey& key, uint64_t offset, BufferList source, Completion done) = 0;
  virtual void get(const RemoteKey& key, uint64_t offset, BufferList destination,
                   Completion done) = 0;
  /// A put of a few bytes, which are copied before it returns.
  void put_inline(const RemoteKey& key, uint64_t offset, Bytes bytes, Completion done);

  /// A place for the application's state. It is let go once the connection has closed and its
  /// last callback has run, so the state may hold the connection.
  virtual void set_user_state(std::shared_ptr<void> state) = 0;
  template <typename T>
  std::shared_ptr<T> user_state() const {
    return std::static_pointer_cast<T>(untyped_user_state());
  }

  virtual ConnectionState state() const = 0;
  bool is_connected() const { return state() == ConnectionState::ready; }
  virtual SessionId session() const = 0;
  virtual ConnectionInfo info() const = 0;
  virtual ConnectionStats stats() const = 0;
  /// Why the connection closed, or else the cause of its latest fault.
  virtual Error last_error() const = 0;
  /// Writes a line to the messenger's log, with the peer's name and address in front.
  virtual void log(LogLevel level, std::string_view text) const = 0;

 protected:
  Connection() = default;
  virtual std::shared_ptr<void> untyped_user_state() const = 0;
};

}  // namespace msgr
