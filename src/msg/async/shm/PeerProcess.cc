#include "msg/async/shm/PeerProcess.h"

#include <sys/uio.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

namespace msgr::shm {

void Beacon::Erase::operator()(Token* token) const {
  explicit_bzero(token, sizeof *token);
  __sync_synchronize();  // The peer must see this before any later change to what was offered.
  delete token;
}

std::optional<pid_t> same_user_peer(const SocketHandle& unix_socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  std::error_code unreadable;
  if (getsockopt(unix_socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
      peer.uid == geteuid() &&
      std::filesystem::equivalent("/proc/self/ns/pid",
                                  "/proc/" + std::to_string(peer.pid) + "/ns/pid", unreadable)) {
    return peer.pid;
  }
  return std::nullopt;
}

std::optional<PeerProcess> PeerProcess::open(pid_t id, uint64_t beacon_address,
                                             const Token& token) {
  const PeerProcess process(id, beacon_address, token);
  return beacon_address == 0 || process.read(0, {}) ? std::nullopt : std::optional(process);
}

Error PeerProcess::read(uint64_t address, MutableBytes destination) const {
  Token found{};
  const std::array<iovec, 2> here = {
      {{destination.data(), destination.size()}, {found.data(), found.size()}}};
  // NOLINTBEGIN(performance-no-int-to-ptr): they are addresses in another process.
  const std::array<iovec, 2> there = {{{reinterpret_cast<void*>(address), destination.size()},
                                       {reinterpret_cast<void*>(beacon_address_), found.size()}}};
  // NOLINTEND(performance-no-int-to-ptr)
  // It stops at the first byte that it cannot read, so the token shows that all were read.
  const ssize_t count = process_vm_readv(id_, here.data(), 2, there.data(), 2, 0);
  if (count < 0 && errno == EPERM) {
    return {Errc::connection_lost,
            "its memory can no longer be read, as when either process has changed its user"};
  }
  if (count < 0 && errno == ENOMEM) {
    return Error::from_errno(errno, "cannot read its memory");
  }
  if (found == token_) {
    return {};
  }
  if (process_vm_readv(id_, &here[1], 1, &there[1], 1, 0) > 0 && found == token_) {
    return {Errc::not_supported, "the kernel cannot read the memory that it offered"};
  }
  return {Errc::connection_lost, "the bytes that it offered are gone"};
}

}  // namespace msgr::shm
