#pragma once

#include <cstdint>

#include "msg/Access.h"
#include "msg/Buffer.h"
#include "msg/Error.h"

namespace msgr {

/// What the peer's stack needs in order to reach an exposed range.
struct RemoteToken {
  uint64_t address = 0;
  uint32_t key = 0;
};

/// One-sided access that a socket performs itself. Where a socket offers none, or cannot expose
/// some memory, the messenger carries the bytes in frames instead.
///
/// Use it on the socket's worker. Each `done` runs there exactly once, and never from within the
/// call that was given it. If the socket is closed or destroyed first, `done` still runs, once the
/// device has stopped touching the memory; an expose, put or get then fails with `Errc::closed`.
class MSGR_API RemoteMemory {
 public:
  using Completion = Callback<void(const Error&)>;

  virtual ~RemoteMemory() = default;

  /// Lets this socket's peer, and no other, reach exactly `memory` in the given way. If that is not
  /// possible, as for memory that is not registered, it fails and the socket carries on. The stack
  /// holds `memory` until the peer can no longer reach it: after revoke(), or the socket's end.
  virtual void expose(Buffer memory, Access access, Callback<void(Result<RemoteToken>)> done) = 0;
  /// `done` runs once the peer can no longer touch the memory.
  virtual void revoke(RemoteToken token, Task done) = 0;

  /// The local memory need not be registered. Once a put has completed, the peer's memory holds
  /// the bytes; nothing else is promised about its order relative to the stream. If the peer's
  /// device rejects an access, as one with a revoked token, the access fails and the socket ends.
  virtual void put(RemoteToken token, uint64_t offset, BufferList source, Completion done) = 0;
  virtual void get(RemoteToken token, uint64_t offset, BufferList destination, Completion done) = 0;

  /// Runs `done` once the socket has ended and the device has let go of all exposed memory.
  virtual void when_released(Task done) = 0;
};

}  // namespace msgr
