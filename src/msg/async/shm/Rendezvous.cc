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

}  // namespace

Result<Token> random_token() {
  Token token;
  if (getrandom(token.data(), token.size(), GRND_NONBLOCK) < 0) {
    return explain_errno(errno, "cannot get random bytes");
  }
  return token;
}

Result<Rendezvous> Rendezvous::open(const Token& name, const Errands& errands) {
  const AbstractAddress address(name);
  SocketHandle listener(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (!listener || bind(listener.get(), address.native(), address.length()) != 0 ||
      listen(listener.get(), kBacklog) != 0) {
    return explain_errno(errno, "cannot listen on a Unix socket");
  }
  return Rendezvous(std::move(listener), errands);
}

// Closing it drops whatever the callers in its backlog have sent. See PeerSocket.
Rendezvous::~Rendezvous() {
  if (!listener_) {
    return;
  }
  shutdown(listener_.get(), SHUT_RDWR);
  for (int count = 0; count <= kBacklog; ++count) {
    SocketHandle socket(accept4(listener_.get(), nullptr, nullptr, kSocketFlags));
    if (socket) {
      PeerSocket(std::move(socket), errands_).hang_up();
    } else if (errno == EAGAIN || errno == EINVAL) {
      return;
    }
  }
  errands_.run([doomed = std::move(listener_)] {});
}

Result<Rendezvous::Caller> Rendezvous::take_caller(const Hello& hello) const {
  for (int count = 0; count <= kBacklog; ++count) {
    SocketHandle accepted(accept4(listener_.get(), nullptr, nullptr, kSocketFlags));
    if (!accepted && errno != EAGAIN) {
      return explain_errno(errno, "cannot accept a Unix socket");
    }
    if (!accepted) {
      break;
    }
    PeerSocket socket(std::move(accepted), errands_);
    Greeting greeting{};
    if (socket.receive(std::as_writable_bytes(std::span(&greeting, 1))) == sizeof greeting &&
        greeting.dialler_secret == hello.secret && greeting.ends == hello.ends) {
      return Caller{std::move(socket), greeting.secret};
    }
  }
  return Error(Errc::wrong_peer,
               "the listener that was dialled is not among those who connected to our Unix socket");
}

Result<PeerSocket> Rendezvous::call(const Token& name, const Greeting& greeting,
                                    const Errands& errands) {
  const AbstractAddress address(name);
  SocketHandle handle(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (!handle || connect(handle.get(), address.native(), address.length()) != 0) {
    return explain_errno(errno, "cannot connect to the dialler's Unix socket");
  }
  PeerSocket connected(std::move(handle), errands);
  if (!connected.send(std::as_bytes(std::span(&greeting, 1)))) {
    return explain_errno(errno, "cannot write to the dialler's Unix socket");
  }
  return connected;
}

}  // namespace msgr::shm
