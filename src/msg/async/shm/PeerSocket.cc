#include "msg/async/shm/PeerSocket.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "msg/os/SystemError.h"

namespace msgr::shm {
namespace {

/// The argument of sendmsg() and recvmsg(), for one byte and one descriptor.
struct DescriptorMessage {
  char byte = 0;
  iovec piece{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  // CMSG_SPACE() is rounded up, and would let a second descriptor in.
  msghdr header{nullptr, 0, &piece, 1, control.data(), CMSG_LEN(sizeof(int)), 0};
};

}  // namespace

PeerSocket::PeerSocket(SocketHandle socket, Errands errands)
    : socket_(std::move(socket)), errands_(std::move(errands)) {
  // Or a read would drop an urgent byte, with its descriptors, that the peek had not shown.
  socket_.set_option(SOL_SOCKET, SO_OOBINLINE, 1);
}

bool PeerSocket::send(Bytes bytes) const {
  return ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

std::optional<size_t> PeerSocket::receive(MutableBytes bytes) const {
  iovec piece{bytes.data(), bytes.size()};
  msghdr header{nullptr, 0, &piece, 1, nullptr, 0, 0};
  const ssize_t count = recvmsg(socket_.get(), &header, MSG_PEEK);
  if (count < 0 && errno == EAGAIN) {
    return 0;
  }
  if (count <= 0 || (header.msg_flags & MSG_CTRUNC) != 0 ||
      recv(socket_.get(), bytes.data(), count, 0) != count) {
    return std::nullopt;
  }
  return count;
}

bool PeerSocket::discard_rings() const {
  std::array<std::byte, 256> rings;
  return receive(rings).has_value();
}

Error PeerSocket::send_memory(const Descriptor& memory) const {
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int number = memory.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  return sendmsg(socket_.get(), &message.header, MSG_NOSIGNAL) < 0
             ? explain_errno(errno, "cannot pass the shared memory")
             : Error();
}

Result<Descriptor> PeerSocket::receive_memory() const {
  // A peek gives us the descriptor too, while the socket keeps its own references.
  DescriptorMessage message;
  const ssize_t count = recvmsg(socket_.get(), &message.header, MSG_PEEK | MSG_CMSG_CLOEXEC);
  int number = -1;
  if (const cmsghdr* rights = count > 0 ? CMSG_FIRSTHDR(&message.header) : nullptr;
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
  }
  Descriptor memory(number);
  const bool has_more = (message.header.msg_flags & MSG_CTRUNC) != 0;
  if (!memory && has_more) {
    return Error(Errc::no_resources,
                 "cannot receive the shared memory; raise the limit on open files (ulimit -n), or "
                 "let the security module pass descriptors between the two programs");
  }
  // Only a memfd has seals, and no other question about a file is sure to be answered at once.
  if (has_more || fcntl(memory.get(), F_GET_SEALS) < 0) {
    if (memory) {
      errands_.run([doomed = std::move(memory)] {});
    }
    return Error(Errc::protocol_error, "the dialler did not pass exactly one memfd");
  }
  recv(socket_.get(), &message.byte, 1, 0);
  return memory;
}

void PeerSocket::hang_up() {
  if (!socket_) {
    return;
  }
  ::shutdown(socket_.get(), SHUT_RDWR);  // From here on nothing more can arrive.
  discard_rings();
  if (int unread = 0; ioctl(socket_.get(), FIONREAD, &unread) != 0 || unread > 0) {
    errands_.run([doomed = std::move(socket_)] {});
  }
  socket_ = SocketHandle();
}

}  // namespace msgr::shm
