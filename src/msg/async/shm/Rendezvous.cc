#include "msg/async/shm/Rendezvous.h"

#include <fmt/format.h>
#include <sys/random.h>
#include <sys/un.h>

#include <cerrno>

#include "msg/os/SystemError.h"

namespace msgr::shm {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
/// Strangers may connect too, so there is room for more than one.
constexpr int kBacklog = 16;

/// The peer chooses the name, so the prefix keeps it away from every other program's sockets.
class AbstractAddress {
 public:
  explicit AbstractAddress(const Token& name) {
    const std::string text = fmt::format("msgr-shm/{:02x}", fmt::join(name, ""));
    length_ = offsetof(sockaddr_un, sun_path) + 1 + text.copy(&address_.sun_path[1], text.size());
  }
  const sockaddr* native() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t length() const { return length_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t length_;
};

/// The argument of sendmsg() and recvmsg(), for a Grant and one descriptor.
struct GrantMessage {
  Grant grant{};
  iovec piece{&grant, sizeof grant};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  // CMSG_SPACE() is rounded up, and would let a second descriptor in.
  msghdr header{nullptr, 0, &piece, 1, control.data(), CMSG_LEN(sizeof(int)), 0};
};

/// Only peeks, so that no stranger's descriptor enters this process.
bool knows(const SocketHandle& socket, const Token& secret) {
  Grant grant{};
  return recv(socket.get(), &grant, sizeof grant, MSG_PEEK) == sizeof grant &&
         grant.dialler_secret == secret;
}

Result<Granted> receive_grant(SocketHandle socket) {
  GrantMessage message;
  const ssize_t count = recvmsg(socket.get(), &message.header, MSG_CMSG_CLOEXEC);
  int number = -1;
  if (const cmsghdr* rights = count > 0 ? CMSG_FIRSTHDR(&message.header) : nullptr;
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
  }
  Descriptor memory(number);
  if (!memory && (message.header.msg_flags & MSG_CTRUNC) != 0) {
    return Error(Errc::no_resources,
                 "cannot receive the shared memory; raise the limit on open files (ulimit -n), or "
                 "let the security module pass descriptors between the two programs");
  }
  if (!memory || count != sizeof(Grant)) {
    return Error(Errc::protocol_error, "the peer passed no shared memory");
  }
  return Granted{std::move(socket), std::move(memory), message.grant.secret};
}

}  // namespace

Result<Token> random_token() {
  Token token;
  if (getrandom(token.data(), token.size(), GRND_NONBLOCK) < 0) {
    return explain_errno(errno, "cannot get random bytes");
  }
  return token;
}

Result<SocketHandle> listen_at(const Token& name) {
  const AbstractAddress address(name);
  SocketHandle listener(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (!listener || bind(listener.get(), address.native(), address.length()) != 0 ||
      listen(listener.get(), kBacklog) != 0) {
    return explain_errno(errno, "cannot listen on a Unix socket");
  }
  return listener;
}

Result<SocketHandle> connect_to(const Token& name) {
  const AbstractAddress address(name);
  SocketHandle connected(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (!connected || connect(connected.get(), address.native(), address.length()) != 0) {
    return explain_errno(errno, "cannot connect to the dialler's Unix socket");
  }
  return connected;
}

Error send_grant(const SocketHandle& socket, const Grant& grant, const Descriptor& memory) {
  GrantMessage message{grant};
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int number = memory.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  return sendmsg(socket.get(), &message.header, MSG_NOSIGNAL) < 0
             ? explain_errno(errno, "cannot pass the shared memory")
             : Error();
}

Result<Granted> take_grant(const SocketHandle& listener, const Token& dialler_secret) {
  for (int count = 0; count <= kBacklog; ++count) {
    SocketHandle socket(accept4(listener.get(), nullptr, nullptr, kSocketFlags));
    if (!socket && errno != EAGAIN) {
      return explain_errno(errno, "cannot accept a Unix socket");
    }
    if (socket && knows(socket, dialler_secret)) {
      return receive_grant(std::move(socket));
    }
  }
  return Error(Errc::wrong_peer,
               "the listener that was dialled is not among those who connected to our Unix socket");
}

}  // namespace msgr::shm
