#pragma once

#include <array>
#include <cerrno>

#include "msg/os/SocketHandle.h"

namespace msgr::shm {

/// A connection's Unix socket, once it is set up. A byte on it wakes the peer, and its end shows
/// that the peer has closed or died. An eventfd would not show that, and whoever shares one can
/// make it block.
class Doorbell {
 public:
  explicit Doorbell(SocketHandle socket) : socket_(std::move(socket)) {}

  const SocketHandle& socket() const { return socket_; }

  /// If the socket is full, the peer has been woken already.
  void ring() const { send(socket_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

  /// Discards some of the rings so far. Returns false if the peer has gone.
  bool silence() const {
    std::array<char, 256> rings;
    const ssize_t count = recv(socket_.get(), rings.data(), rings.size(), MSG_DONTWAIT);
    return count > 0 || (count < 0 && errno == EAGAIN);
  }

  void hang_up() { socket_.hang_up(); }

 private:
  SocketHandle socket_;
};

}  // namespace msgr::shm
