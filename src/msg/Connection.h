#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "msg/Address.h"
#include "msg/Devices.h"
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
  /// Called once, on a worker, if send_message() accepts the message. Otherwise never called.
  Callback<void(Outcome)> on_outcome{};
  /// If not 0, the message is for that session only and never reaches a restarted peer. For a
  /// reply, pass the request's session().
  SessionId session = 0;
  /// From this time on Connection::now()'s clock, the message is never begun on a socket, not even
  /// as a replay. If it is waiting then, it ends as `not_sent`, or as `unknown` if an earlier
  /// socket had taken it. One that the present socket has begun to take goes on.
  std::optional<TimePoint> expires_at{};
  /// Names the message for Connection::withdraw() and Dispatcher::ms_handle_fast_unsent(); 0 is no
  /// tag. Several messages may share one. Tags with the top bit set belong to msgr's calls and
  /// streams.
  uint64_t tag = 0;
};

/// True if the message was accepted. Otherwise the message is handed back, with one of the errors
/// `queue_full`, `too_large`, `forked` and `closed`. After `queue_full`, ms_handle_send_room() is
/// called when there is room again.
struct [[nodiscard]] SendResult {
  Error error{};
  MessagePtr message{};

  explicit operator bool() const { return !error; }
};

enum class ConnectionState {
  connecting,  ///< Dialling, or waiting to dial again.
  ready,
  standby,  ///< A lossless session with no socket, until either end has something to send.
  closed,   ///< It never opens again.
};

MSGR_API std::string_view to_string(ConnectionState state);

/// What the latest handshake established.
struct ConnectionInfo {
  EntityName peer_name;
  AddressList peer_addresses;
  /// The name that the peer proved, such as `client.admin`; empty if it proved none. A daemon that
  /// we dial with cephx proves only its type, as in `osd.`.
  std::string authenticated_name;
  uint64_t features = 0;  ///< The feature bits that both ends support.
  bool lossy = true;
  bool secure = false;  ///< Frames are encrypted.
  /// What carries the bytes: `posix`, `uring`, `shm`, `rdma`, `loopback`, or an added stack's name.
  std::string stack;
  /// Why `async+auto` fell back to TCP; otherwise empty.
  std::string stack_reason;
  SocketAddress local_socket;
  SocketAddress peer_socket;
  /// The stacks that `async+auto` would have preferred, in its order, each with the reason why it
  /// is not used. Unlike `stack_reason`, it is also filled when the choice was not TCP.
  std::vector<SkippedStack> skipped_stacks{};
  /// Set if RDMA carries the bytes.
  std::optional<RdmaInfo> rdma{};
  /// Both ends answer calls; see Dispatcher::ms_answers_calls().
  bool calls = false;
  /// The `HOST:PORT` that connect_to() was given, if the host is a name.
  std::string peer_host{};
  /// The peer is in Messenger::drain(). Begin no new work on this socket.
  bool peer_leaving = false;
  /// The peer offers none of msgr's additions to msgr2.1, so it is taken for Ceph.
  bool peer_is_ceph = false;
  /// How the two ends authenticated: `psk`, `cephx`, `none`, or the name of an added method.
  std::string auth_method{};
  /// Set if the peer has shown a cephx ticket, which it does when it dials. The monitors vouch for
  /// both: its global id, and its caps for our type of daemon, such as `allow rw pool=data`. A name
  /// with no caps still authenticates; msgr does not interpret them. Unlike these, the number in
  /// `peer_name` is only a claim.
  uint64_t peer_global_id = 0;
  std::string peer_caps{};
};

/// The handle to a session with one peer, which may outlast many sockets. Any thread may call any
/// method, callbacks included, and none blocks. A handle may outlive its Messenger; it is then
/// closed. Dropping it does not close the connection.
class MSGR_API Connection {
 public:
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection();

  /// Queues a message. An empty queue takes a message of any legal size, unless the limit on all
  /// the messenger's queues together forbids it. A queue that is full for other messages still has
  /// a little room for those of `kPriorityHighest`.
  virtual SendResult send_message(MessagePtr message, SendOptions options = {}) = 0;
  /// Makes the queued messages that have this tag expire now; see SendOptions::expires_at. It takes
  /// effect on the worker, in order with the caller's sends and post()s. So a task that is posted
  /// next runs after the outcomes of the messages that were still waiting.
  virtual void withdraw(uint64_t /*tag*/) {}
  /// Ends the pause between dials, or a standby, and forgets the backoff: for when you know that
  /// the peer is back. It has no effect on a socket that is open or being dialled.
  virtual void dial_now() {}
  /// Asks the peer for a sign of life. It counts as activity, and wakes a session from standby.
  virtual void send_keepalive() = 0;
  /// When the latest answer to send_keepalive() arrived; the clock's epoch if none has.
  virtual TimePoint last_keepalive_ack() const = 0;

  /// Closes at once, and discards what is queued in both directions. No reset callback follows.
  /// `done` runs on the dispatch thread, and after it nothing more from this connection is
  /// dispatched. If the messenger has stopped, `done` runs in the caller.
  virtual void mark_down(Task done = {}) = 0;
  /// Ends the connection and its session as a fault might: what is queued to send is discarded, and
  /// ms_handle_reset() gets `reason`. It is for those who do not own the connection's state.
  virtual void force_reset(Error /*reason*/) { mark_down(); }
  /// Refuses further messages, and closes once the peer has those that were accepted: when it has
  /// acknowledged them or, on a lossy connection, has read them. `done` runs as for mark_down(),
  /// with an error if the connection ended first. mark_down() cuts the wait short. Messages that
  /// expire or are withdrawn are not waited for, and cause no error.
  virtual void close_after_flush(Completion done = {}) = 0;
  /// Gives up reconnecting: the connection ends, with a reset callback, at its next fault or as
  /// soon as it is in standby.
  virtual void mark_disposable() = 0;
  /// Returns this connection if it is not closed. Otherwise it repeats the connect_to() or
  /// loopback() that made it; for one that was accepted, it connects to the peer's addresses. If
  /// that is impossible, the result is closed, and its last_error() says why. It is never null.
  /// (The default, for test doubles, returns a reference to this object that does not own it.)
  virtual ConnectionRef dial_again() { return {ConnectionRef(), this}; }

  /// Stops dispatching this connection's messages and reading more of them. If one of its message
  /// handlers calls this, that handler (fast or queued) gets no further message from it.
  virtual void pause_delivery() = 0;
  virtual void resume_delivery() = 0;

  /// Runs `task` on the connection's worker, in order with the caller's sends and never at the
  /// same time as its fast dispatch. Returns false, and drops the task, if the connection is
  /// closed.
  virtual bool post(Task task) = 0;
  /// The same after `delay`. Closing drops the tasks that are not due yet.
  virtual bool post_after(Duration delay, Task task) = 0;
  /// The time on the worker's clock.
  virtual TimePoint now() const { return std::chrono::steady_clock::now(); }

  // One-sided access. Over RDMA the device moves the bytes. They travel in frames instead over a
  // stack that cannot do that, in secure mode, and for memory that is not registered. Each `done`
  // runs exactly once: on a worker, or, if the connection has closed, where that of mark_down()
  // would. If the peer is Ceph, `done` gets `Errc::not_supported`.

  /// Lets this connection's peer reach `memory` until the Exposure is revoked or the socket
  /// faults. If there is no socket yet, it waits for one.
  virtual void expose(Buffer memory, Access access, Callback<void(Result<Exposure>)> done) = 0;
  /// put() writes to the peer's memory, and get() reads from it. A transfer is not repeated after a
  /// fault, and transfers may complete in any order. Leave the local memory
  /// alone until `done`. After an error, part of the bytes may have moved. A message sent after a
  /// put has completed finds its bytes in place.
  virtual void put(const RemoteKey& key, uint64_t offset, BufferList source, Completion done) = 0;
  virtual void get(const RemoteKey& key, uint64_t offset, BufferList destination,
                   Completion done) = 0;
  /// A put of a few bytes, which are copied before it returns.
  void put_inline(const RemoteKey& key, uint64_t offset, Bytes bytes, Completion done);

  /// A place for the application's state. The reference is dropped once the connection has closed
  /// and its last callback has run, so the state may refer to the connection without a leak.
  virtual void set_user_state(std::shared_ptr<void> state) = 0;
  template <typename T>
  std::shared_ptr<T> user_state() const {
    return std::static_pointer_cast<T>(untyped_user_state());
  }

  /// A place for the state of a library that is built on msgr. `key` is any address that the
  /// library owns. Returns what is attached under that key from now on: `state`, unless there was
  /// something already. It lives as long as this object, even once closed, so it must not hold a
  /// ConnectionRef to it for good. A null `state` attaches nothing.
  void* attach(const void* key, std::shared_ptr<void> state);
  /// Null if there is none. It takes no lock.
  void* attachment(const void* key) const {
    for (const Attachment* item = attachments_.load(std::memory_order_acquire); item != nullptr;
         item = item->next) {
      if (item->key == key) {
        return item->state.get();
      }
    }
    return nullptr;
  }

  virtual ConnectionState state() const = 0;
  bool is_connected() const { return state() == ConnectionState::ready; }
  virtual SessionId session() const = 0;
  virtual ConnectionInfo info() const = 0;
  /// False if the messenger has started with no dispatcher that answers calls.
  virtual bool messenger_answers_calls() const { return true; }
  virtual ConnectionStats stats() const = 0;
  /// Why the connection closed, or else the cause of its latest fault.
  virtual Error last_error() const = 0;
  /// Writes a line to the messenger's log, with the peer's name and address in front.
  virtual void log(LogLevel level, std::string_view text) const = 0;

 protected:
  Connection() = default;
  virtual std::shared_ptr<void> untyped_user_state() const = 0;

 private:
  struct Attachment {
    const void* key;
    std::shared_ptr<void> state;
    const Attachment* next;
  };

  std::atomic<const Attachment*> attachments_ = nullptr;  // Newest first. It only grows.
};

}  // namespace msgr
