#pragma once

// Copying once: the reader takes large pieces straight from the writer's own memory, with
// process_vm_readv(). A process can stall such a read for ever, so it is done only for a peer that
// could stop us with a signal anyway.

#include <sys/types.h>

#include <array>
#include <memory>
#include <optional>

#include "msg/async/shm/Layout.h"
#include "msg/os/SocketHandle.h"

namespace msgr::shm {

/// Random bytes, which set-up shares between the two ends of one connection.
using Token = std::array<std::byte, 16>;

/// A connection's token in the writer's own memory, for as long as its offers hold. The reader
/// fetches it after the offered bytes, in the same call. So it notices if the writer has taken the
/// bytes back meanwhile, or if the process id has passed to another program.
class Beacon {
 public:
  explicit Beacon(const Token& token) : token_(new Token(token)) {}
  uint64_t address() const { return reinterpret_cast<uintptr_t>(token_.get()); }

 private:
  struct Erase {
    void operator()(Token* token) const;
  };
  std::unique_ptr<Token, Erase> token_;
};

/// The process at the other end of `unix_socket`, if it has our user and our process ids.
std::optional<pid_t> same_user_peer(const SocketHandle& unix_socket);

/// The memory of a same_user_peer().
class PeerProcess {
 public:
  /// None if the kernel does not let us read it, or its beacon is not there.
  static std::optional<PeerProcess> open(pid_t id, uint64_t beacon_address, const Token& token);

  pid_t id() const { return id_; }
  /// Fills `destination` from `address`. After an error, its bytes must not be used. The code is
  /// Errc::not_supported if the offer still holds, but its memory is of a kind that cannot be read.
  Error read(uint64_t address, MutableBytes destination) const;

 private:
  PeerProcess(pid_t id, uint64_t beacon_address, const Token& token)
      : id_(id), beacon_address_(beacon_address), token_(token) {}

  pid_t id_;
  uint64_t beacon_address_;
  Token token_;
};

}  // namespace msgr::shm
