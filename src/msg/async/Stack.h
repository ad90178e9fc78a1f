#pragma once

// The seam between the messenger and a transport: a reliable, ordered stream of bytes. A stack
// knows nothing of frames or sessions.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "msg/Address.h"
#include "msg/Buffer.h"
#include "msg/Config.h"
#include "msg/Entity.h"
#include "msg/Log.h"
#include "msg/Stats.h"
#include "msg/WorkerPool.h"
#include "msg/async/Worker.h"

namespace msgr {

class BlockCache;
class RemoteMemory;

/// What a socket tells its user: on the socket's worker, one call at a time, and never from
/// within one of the socket's methods. A handler may call any of them, but not the destructor.
class MSGR_API SocketEvents {
 public:
  virtual ~SocketEvents() = default;

  /// The first event, for an accepted socket too, unless the dial fails.
  virtual void on_connected() = 0;
  /// The next bytes, at least one. They lie in the stack's memory and are valid only during the
  /// call, so no user can hold a receive slot. Keep a call to 256 KiB or less.
  virtual void on_data(Bytes bytes) = 0;
  /// The next `size` bytes of the receive_into() destination are in place.
  virtual void on_placed(size_t size) = 0;
  /// After a send() that left bytes behind: it can take more.
  virtual void on_writable() = 0;
  /// The last event. `Errc::end_of_stream` means that the peer shut down and every byte that it
  /// sent has been delivered.
  virtual void on_closed(Error reason) = 0;
  /// See ConnectedSocket::watch_for_better_path().
  virtual void on_better_path() {}
};

struct SocketInfo {
  /// What carries the bytes, such as `posix`.
  std::string stack{};
  /// Why that and not something faster, if there was a choice.
  std::string stack_reason{};
  SocketAddress local{};
  SocketAddress peer{};
};

/// What the handshake has shown, for stacks that care.
struct SessionHints {
  EntityType peer_type = EntityType::any;
};

/// One end of a stream. It belongs to one worker, where it is used and destroyed.
class MSGR_API ConnectedSocket {
 public:
  /// Closes, as close() does. Buffers that a device may still touch are released later.
  virtual ~ConnectedSocket() = default;

  /// Called once, first. Events go to `events` from then on.
  virtual void start(SocketEvents& events) = 0;

  /// Takes the prefix of `bytes` that fits and removes it from the list; the socket may keep
  /// references to it. If anything is left, on_writable() or on_closed() follows. Only after
  /// on_connected(). After shutdown() or a failure it takes nothing.
  virtual void send(BufferList& bytes) = 0;

  /// Has the bytes that follow those already delivered placed in `destination`, which is not
  /// empty, and reported through on_placed() until it is full; then on_data() resumes. One
  /// destination at a time.
  virtual void receive_into(BufferList destination) = 0;

  /// While false, neither on_data() nor on_placed() is called, the peer is held back, and an
  /// orderly end of the stream waits its turn. A broken socket may still report on_closed().
  virtual void set_receiving(bool receiving) = 0;

  /// Ends the outgoing stream after the bytes already taken. Receiving goes on.
  virtual void shutdown() = 0;
  /// Ends both directions now, and no event follows. Bytes already taken may be lost. The peer
  /// gets on_closed().
  virtual void close() = 0;

  /// Complete from on_connected() on.
  virtual SocketInfo info() const = 0;

  // Optional abilities.

  /// Valid until the socket is destroyed.
  virtual RemoteMemory* remote_memory() { return nullptr; }
  /// Called when the session is ready.
  virtual void on_session_ready(const SessionHints& /*hints*/) {}
  /// The user dialled this socket and loses nothing by dialling again. Call on_better_path()
  /// when a new dial has been shown to get a faster transport.
  virtual void watch_for_better_path() {}
};

/// Takes the sockets that a ServerSocket accepts.
class MSGR_API AcceptEvents {
 public:
  virtual ~AcceptEvents() = default;
  /// Any worker may ask. The answer is one of the stack's workers.
  virtual Worker& choose_worker() = 0;
  /// Called on `worker`, with a socket that has not been started. A socket that was on its way
  /// may still arrive after the ServerSocket is gone.
  virtual void on_accepted(Worker& worker, std::unique_ptr<ConnectedSocket> socket) = 0;
};

/// Holds a listening address until it is destroyed: on its worker if it was started, otherwise
/// on any thread.
class MSGR_API ServerSocket {
 public:
  virtual ~ServerSocket() = default;
  /// With the port that was chosen, if port 0 was asked for.
  virtual SocketAddress address() const = 0;
  /// Called once, on `worker`. Accepts until destroyed, and outlasts failures such as a lack of
  /// descriptors.
  virtual void start(Worker& worker, std::shared_ptr<AcceptEvents> events) = 0;
};

struct DialOptions {
  SocketAddress peer{};
  std::optional<SocketAddress> source{};
  /// The dialler is a daemon and not a client, so it may use resources that are kept for those.
  bool daemon = false;
};

/// What a StackFactory is given.
struct StackContext {
  Config config{};
  Logger log{};
  /// They may not be running yet, and they outlast drain().
  std::vector<std::shared_ptr<Worker>> workers{};
};

/// A transport. Making one opens no device and starts no thread.
class MSGR_API NetworkStack {
 public:
  NetworkStack();
  virtual ~NetworkStack();

  /// Any thread, each time a messenger starts: reports what would make every dial fail.
  virtual Error prepare() { return {}; }

  /// Any thread, even before the workers run.
  virtual Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) = 0;
  /// On `worker`. The dial begins at start(), and any failure comes through on_closed().
  virtual std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) = 0;

  /// Called once on each worker, after its sockets are destroyed and before it stops. Let go of
  /// the worker's handles, then call `done` there, within a bounded time.
  virtual void drain(Worker& /*worker*/, Task done) { done(); }

  /// Any thread. Page-aligned memory that suits the stack, and may outlive it. By default it is
  /// ordinary memory from a small cache. Throws std::bad_alloc.
  virtual Buffer allocate(size_t size);
  /// Any thread. Pins `memory`, which has a Registration, so that a failure is reported now.
  virtual Error pin(const Buffer& /*memory*/) { return {}; }

  /// Any thread.
  virtual StackStats stats() const { return {}; }

 private:
  std::shared_ptr<BlockCache> blocks_;
};

/// The stacks of this build, by their `ms_type`. Where RDMA is left out, `async+rdma` says so.
MSGR_API std::map<std::string, StackFactory> builtin_stacks();

}  // namespace msgr
