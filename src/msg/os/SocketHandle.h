#pragma once

#include <sys/socket.h>

#include "msg/Address.h"
#include "msg/os/Descriptor.h"

namespace msgr {

/// Owns a socket's descriptor.
class SocketHandle : public Descriptor {
 public:
  using Descriptor::Descriptor;

  /// Returns false and sets errno if the kernel refuses.
  bool set_option(int level, int name, int value) const {
    return setsockopt(get(), level, name, &value, sizeof value) == 0;
  }

  SocketAddress local_address() const {
    sockaddr_storage storage{};
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof storage;
    getsockname(get(), address, &length);
    return SocketAddress::from_native(address, length);
  }

  /// Closes, and ends the socket even if a forked child still has a copy of the descriptor.
  void hang_up() {
    if (*this) {
      ::shutdown(get(), SHUT_RDWR);
      *this = SocketHandle();
    }
  }

  /// Resets the connection, so that its port does not stay in TIME-WAIT.
  void disconnect() const {
    const sockaddr nowhere{.sa_family = AF_UNSPEC, .sa_data = {}};
    [[maybe_unused]] const int result = ::connect(get(), &nowhere, sizeof nowhere);
  }
};

}  // namespace msgr
