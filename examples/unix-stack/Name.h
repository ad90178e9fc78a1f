#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <string_view>

namespace unix_stack {

inline constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

/// The name of an abstract Unix socket, which begins with a zero byte and needs no file.
struct Name {
  static constexpr socklen_t kTextOffset = offsetof(sockaddr_un, sun_path) + 1;

  /// Room for accept() to fill.
  Name() = default;
  explicit Name(std::string_view text) {
    length = kTextOffset + text.copy(&name.sun_path[1], sizeof name.sun_path - 1);
  }

  /// Empty unless the name is abstract.
  std::string_view text() const {
    const bool is_abstract = length > kTextOffset && name.sun_path[0] == '\0';
    return {&name.sun_path[1], is_abstract ? length - kTextOffset : 0};
  }

  sockaddr* native() { return reinterpret_cast<sockaddr*>(&name); }

  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t length = sizeof name;
};

}  // namespace unix_stack
