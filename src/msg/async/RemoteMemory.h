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

/// A socket's own one-sided access. The messenger carries in frames whatever this does not offer.
///
/// It is used on the socket's worker. Every completion runs exactly once, there, never from within
/// the call that started it, and even if the socket is closed or destroyed first: then with an
/// error, once the device has stopped touching the memory.
class MSGR_API RemoteMemory {
 public:
  using Completion = Callback<void(const Error&)>;

  virtual ~RemoteMemory() = default;

  /// Lets this socket's peer, and no other, reach exactly `memory` in the given way. It fails
  /// without harming the socket if it cannot, as for memory that is not registered. The stack
  /// holds `memory` until it is revoked or the socket has ended, and the peer is shut out.
  virtual void expose(Buffer memory, Access access, Callback<void(Result<RemoteToken>)> done) = 0;
  /// `done` runs once the peer can no longer touch the memory.
  virtual void revoke(RemoteToken token, Task done) = 0;

  /// The local memory need not be registered. Once a put has completed, the peer's memory holds
  /// the bytes. An access that the owner's device rejects ends the socket.
  virtual void put(RemoteToken token, uint64_t offset, BufferList source, Completion done) = 0;
  virtual void get(RemoteToken token, uint64_t offset, BufferList destination, Completion done) = 0;

  /// Runs `done` once the socket has ended and the device has let go of all that was exposed.
  virtual void when_released(Task done) = 0;
};

}  // namespace msgr
