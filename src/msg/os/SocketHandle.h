#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <utility>

#include "msg/Address.h"

namespace msgr {

/// Owns a socket's descriptor.
class SocketHandle {
 public:
  explicit SocketHandle(int descriptor = -1) : descriptor_(descriptor) {}
  SocketHandle(SocketHandle&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  SocketHandle& operator=(SocketHandle other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~SocketHandle() {
    if (*this) {
      ::close(descriptor_);
    }
  }

  explicit operator bool() const { return descriptor_ >= 0; }
  int get() const { return descriptor_; }

  /// Returns false and sets errno if the kernel refuses.
  bool set_option(int level, int name, int value) const {
    return setsockopt(descriptor_, level, name, &value, sizeof value) == 0;
  }

  SocketAddress local_address() const {
    sockaddr_storage storage{};
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof storage;
    getsockname(descriptor_, address, &length);
    return SocketAddress::from_native(address, length);
  }

  /// Closes, and ends the socket even if a forked child still has a copy of the descriptor.
  void hang_up() {
    if (*this) {
      ::shutdown(descriptor_, SHUT_RDWR);
      *this = SocketHandle();
    }
  }

  /// Resets the connection, so that its port does not stay in TIME-WAIT.
  void disconnect() const {
    const sockaddr nowhere{.sa_family = AF_UNSPEC, .sa_data = {}};
    [[maybe_unused]] const int result = ::connect(descriptor_, &nowhere, sizeof nowhere);
  }

 private:
  int descriptor_;
};

}  // namespace msgr
