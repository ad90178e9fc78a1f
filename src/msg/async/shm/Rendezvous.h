#pragma once

// The Unix socket over which the memory is passed. Its name is abstract, so it leaves no file,
// needs no folder that two users share, and is seen only within one network namespace.

#include "msg/async/shm/SetUpWire.h"

namespace msgr::shm {

Result<Token> random_token();

/// For the dialler.
Result<SocketHandle> listen_at(const Token& name);

/// For the acceptor. Fails with Errc::refused if nothing listens there.
Result<SocketHandle> connect_to(const Token& name);
Error send_grant(const SocketHandle& socket, const Grant& grant, const Descriptor& memory);

struct Granted {
  SocketHandle socket;
  Descriptor memory;
  Token secret;
};

/// Finds, among those who have connected, the one that knows `dialler_secret`. It does not wait.
Result<Granted> take_grant(const SocketHandle& listener, const Token& dialler_secret);

}  // namespace msgr::shm
