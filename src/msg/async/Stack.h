#pragma once

// The seam between the messenger and a transport: a reliable, ordered stream of bytes. A stack
// knows nothing of frames or sessions.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "msg/Address.h"
#include "msg/Buffer.h"
#include "msg/Config.h"
#include "msg/Devices.h"
#include "msg/Entity.h"
#include "msg/Log.h"
#include "msg/Stats.h"
#include "msg/WorkerPool.h"
#include "msg/async/Worker.h"

namespace msgr {

class BlockCache;
class Candidate;
class RemoteMemory;

/// What a socket tells its user. Events come on the socket's worker, one at a time, and never from
/// within one of the socket's methods. A handler may call any method of the socket, but must not
/// destroy it.
class MSGR_API SocketEvents {
 public:
  virtual ~SocketEvents() = default;

  /// The first event of every socket, accepted ones included. A failed dial gives only on_closed().
  virtual void on_connected() = 0;
  /// The next bytes, at least one. They lie in the stack's memory and are valid only during the
  /// call, so the stack may reuse that memory at once. Pass at most 256 KiB in one call.
  virtual void on_data(Bytes bytes) = 0;
  /// The next `size` bytes of the receive_into() destination are in place.
  virtual void on_placed(size_t size) = 0;
  /// The socket can take more bytes. It follows a send() that did not take them all.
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
  /// Why `async+auto` fell back to TCP. Other stacks leave it empty.
  std::string stack_reason{};
  SocketAddress local{};
  SocketAddress peer{};
  /// See ConnectionInfo::skipped_stacks. Other stacks leave it empty.
  std::vector<SkippedStack> skipped_stacks{};
  /// See ConnectionInfo::rdma. Other stacks leave it empty.
  std::optional<RdmaInfo> rdma{};
  /// False if the bytes never leave the host's memory. Messages then go without checksums, if the
  /// peer's socket says the same.
  bool needs_checksums = true;
};

/// What the messenger's handshake has shown about the peer. A stack may ignore it.
struct SessionHints {
  EntityType peer_type = EntityType::any;
  /// The tightest throttle on this peer. A stack that reads ahead should hold no more than this.
  uint64_t receive_limit_bytes = UINT64_MAX;
};

/// One end of a stream. It belongs to one worker, where it is used and destroyed.
class MSGR_API ConnectedSocket {
 public:
  /// Closes, as close() does. Buffers that a device may still touch are released later.
  virtual ~ConnectedSocket() = default;

  /// Called once, before the socket is used. Events go to `events` from then on.
  virtual void start(SocketEvents& events) = 0;

  /// Takes the prefix of `bytes` that fits and removes it from the list; the socket may keep
  /// references to it. If anything is left, on_writable() or on_closed() follows. Only after
  /// on_connected(). After shutdown() or a failure it takes nothing.
  virtual void send(BufferList& bytes) = 0;

  /// Asks for the next undelivered bytes to be put in `destination`, which is not empty. They are
  /// reported through on_placed() until it is full, and then on_data() resumes. There is only one
  /// destination at a time.
  virtual void receive_into(BufferList destination) = 0;

  /// While false, neither on_data() nor on_placed() is called, and the peer's sending stalls. An
  /// orderly end of the stream is reported only after the bytes before it have been delivered. A
  /// broken socket may report on_closed() at any time.
  virtual void set_receiving(bool receiving) = 0;

  /// Ends the outgoing stream after the bytes already taken. Receiving goes on.
  virtual void shutdown() = 0;
  /// Ends both directions now, and no event follows. Bytes already taken may be lost. The peer
  /// gets on_closed().
  virtual void close() = 0;

  /// All fields are filled in once on_connected() has been called.
  virtual SocketInfo info() const = 0;

  // Optional abilities.

  /// Null if the socket has no one-sided access. Otherwise valid until the socket is destroyed.
  virtual RemoteMemory* remote_memory() { return nullptr; }
  /// Called when the session is ready.
  virtual void on_session_ready(const SessionHints& /*hints*/) {}
  /// Called on a dialled socket whose user would lose nothing by dialling again. If the stack later
  /// finds that a new dial gets a faster transport, it calls on_better_path(), and the user
  /// redials.
  virtual void watch_for_better_path() {}

  // These two let a stack receive several large sections at once, each in the memory where it will
  // stay. Offsets count from the first byte of the stream, and rise from call to call.

  /// Says that the peer will want the `size` bytes at `offset` of the outgoing stream in one
  /// buffer. Called before send() is given them.
  virtual void mark_section(uint64_t /*offset*/, size_t /*size*/) {}
  /// The memory, like that of NetworkStack::allocate(), into which the stack is already receiving
  /// the `size` bytes at `offset` of the incoming stream; or an empty Buffer. The caller leaves it
  /// untouched, and gives it to receive_into() when those bytes are next.
  virtual Buffer section_memory(uint64_t /*offset*/, size_t /*size*/) { return {}; }
};

/// Takes the sockets that a ServerSocket accepts.
class MSGR_API AcceptEvents {
 public:
  virtual ~AcceptEvents() = default;
  /// Chooses which of the stack's workers gets the next socket. Any worker may call it.
  virtual Worker& choose_worker() = 0;
  /// Called on `worker`, with a socket that has not been started. A socket that was on its way
  /// may still arrive after the ServerSocket is gone.
  virtual void on_accepted(Worker& worker, std::unique_ptr<ConnectedSocket> socket) = 0;
};

/// Holds a listening address until it is destroyed. Once started, it must be destroyed on its
/// worker; before that, on any thread.
class MSGR_API ServerSocket {
 public:
  virtual ~ServerSocket() = default;
  /// With the port that was chosen, if port 0 was asked for.
  virtual SocketAddress address() const = 0;
  /// Called once, on `worker`. It accepts until it is destroyed. After a failure, such as a lack of
  /// descriptors, it must try again by itself.
  virtual void start(Worker& worker, std::shared_ptr<AcceptEvents> events) = 0;
};

struct DialOptions {
  SocketAddress peer{};
  std::optional<SocketAddress> source{};
  /// The dialler is a daemon and not a client, so it may use resources kept for daemons.
  bool daemon = false;
};

/// What a StackFactory is given.
struct StackContext {
  Config config{};
  Logger log{};
  /// They may not be running yet. They keep running until drain() has finished.
  std::vector<std::shared_ptr<Worker>> workers{};
  /// The pool's stacks by their `ms_type`, among which `async+auto` finds its candidates.
  std::map<std::string, StackFactory> stacks{};
};

/// A transport. Making one opens no device and starts no thread.
class MSGR_API NetworkStack {
 public:
  NetworkStack();
  virtual ~NetworkStack();

  /// Any thread. Called each time a messenger starts, to report what would make every dial fail.
  virtual Error prepare() { return {}; }

  /// Any thread, even before the workers run.
  virtual Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) = 0;
  /// On `worker`. The dial begins at start(), and any failure comes through on_closed().
  virtual std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) = 0;

  /// Called once on each worker, after its sockets are destroyed and before it stops. Destroy the
  /// timers, watches and other handles made on it, then call `done` on it, within a bounded time.
  virtual void drain(Worker& /*worker*/, Task done) { done(); }

  /// Any thread. Page-aligned memory that suits the stack, and may outlive it. By default it is
  /// ordinary memory from a small cache. Throws std::bad_alloc.
  virtual Buffer allocate(size_t size);
  /// Any thread. Pins `memory`, which has a Registration, now and not at its first use, so that
  /// the caller learns of a failure.
  virtual Error pin(const Buffer& /*memory*/) { return {}; }

  /// Any thread.
  virtual StackStats stats() const { return {}; }

  // A stack can be listed in `ms_async_auto_stacks` if it overrides one of these two.

  /// How `async+auto` sets this stack up over a TCP connection: see <msg/async/Candidate.h>. It
  /// must live as long as the stack.
  virtual Candidate* candidate() { return nullptr; }
  /// Whether the wire is plain TCP, so that the stack can take the place of `posix`.
  virtual bool is_plain_tcp() const { return false; }

  /// Like listen(), but others that call this may hold the same address, and each peer reaches one
  /// of them. It serves BindOptions::share_port.
  virtual Result<std::unique_ptr<ServerSocket>> listen_shared(const SocketAddress& /*address*/) {
    return Error(Errc::not_supported,
                 "this stack cannot share a port; leave share_port out, or choose another ms_type");
  }

 private:
  std::shared_ptr<BlockCache> blocks_;
};

/// The stacks of this build, by their `ms_type`. The factory of one that the build left out, such
/// as `async+rdma`, returns an error that says so.
MSGR_API std::map<std::string, StackFactory> builtin_stacks();

}  // namespace msgr
