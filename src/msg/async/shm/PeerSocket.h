#pragma once

#include <optional>

#include "msg/Buffer.h"
#include "msg/Error.h"
#include "msg/async/shm/Errands.h"
#include "msg/os/SocketHandle.h"

namespace msgr::shm {

/// A connected Unix socket, whose other end is not trusted. That end can attach a descriptor to any
/// byte, and whoever drops the last reference to it may wait as long as the sender likes, as on a
/// lingering TCP socket. So this peeks before it reads, and leaves such bytes to an errand.
///
/// After set-up it is the *doorbell*: a byte on it wakes the peer, and its end shows that the peer
/// has closed or died. An eventfd would not show that, and whoever shares one can make it block.
class PeerSocket {
 public:
  PeerSocket(SocketHandle socket, Errands errands);
  PeerSocket(PeerSocket&&) = default;
  ~PeerSocket() { hang_up(); }

  const SocketHandle& handle() const { return socket_; }

  /// Returns false and sets errno if the socket does not take it.
  bool send(Bytes bytes) const;
  /// Fills `bytes` with some of what has come, and returns how much. Nothing if the peer has gone,
  /// or has attached a descriptor.
  std::optional<size_t> receive(MutableBytes bytes) const;

  /// One byte, with a `memfd` attached.
  Error send_memory(const Descriptor& memory) const;
  Result<Descriptor> receive_memory() const;

  /// If the socket is full, the peer has been woken already.
  void ring() const { send(as_bytes("!")); }
  /// Discards some of the rings so far. Returns false if no more are to be taken.
  bool discard_rings() const;

  void hang_up();

 private:
  SocketHandle socket_;
  Errands errands_;
};

}  // namespace msgr::shm
