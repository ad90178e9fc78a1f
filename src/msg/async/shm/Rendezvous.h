#pragma once

// Where the two ends' Unix sockets meet. The name is abstract, so it leaves no file, needs no
// folder that two users share, and is seen only within one network namespace.

#include "msg/async/shm/PeerSocket.h"
#include "msg/async/shm/SetUpWire.h"

namespace msgr::shm {

Result<Token> random_token();

/// The dialler's listening socket. Any process can see its name, and connect.
class Rendezvous {
 public:
  struct Caller {
    PeerSocket socket;
    Token secret;
  };

  static Result<Rendezvous> open(const Token& name, const Errands& errands);
  Rendezvous(Rendezvous&&) = default;
  ~Rendezvous();

  /// Finds, among those who have connected, the one that has read `hello`. It does not wait.
  Result<Caller> take_caller(const Hello& hello) const;

  /// For the acceptor: connects, and sends `greeting`. Fails with Errc::refused if nothing listens.
  static Result<PeerSocket> call(const Token& name, const Greeting& greeting,
                                 const Errands& errands);

 private:
  Rendezvous(SocketHandle listener, Errands errands)
      : listener_(std::move(listener)), errands_(std::move(errands)) {}

  SocketHandle listener_;
  Errands errands_;
};

}  // namespace msgr::shm
