#pragma once

#include <memory>
#include <string>

#include "msg/Access.h"
#include "msg/Buffer.h"
#include "msg/Error.h"

namespace msgr {

/// Lets you read or write a range of a peer's memory, on the connection that the peer exposed it
/// to. It stops working when the peer revokes it or the socket fails, even if the session resumes
/// on a new socket.
class MSGR_API RemoteKey {
 public:
  /// Reads what the peer's Exposure::packed_key() gave.
  static Result<RemoteKey> unpack(Bytes packed);

  uint64_t size() const { return size_; }
  Access access() const { return access_; }

 private:
  friend class RemoteAccess;
  RemoteKey() = default;
  std::string pack() const;

  Access access_ = Access::read;
  bool direct_ = false;  // The stack reaches the memory itself, by address and device key.
  uint64_t socket_end_ = 0;
  uint64_t id_ = 0;
  uint64_t size_ = 0;
  uint64_t address_ = 0;
  uint32_t device_key_ = 0;
};

/// A range of memory that one peer may read or write. Destroying the Exposure revokes that access.
/// It may be moved between threads, and may outlive its connection and messenger.
class MSGR_API Exposure {
 public:
  Exposure() = default;
  Exposure(Exposure&&) noexcept = default;
  Exposure& operator=(Exposure other) noexcept {
    std::swap(packed_key_, other.packed_key_);
    std::swap(revoke_, other.revoke_);
    return *this;
  }
  ~Exposure() { revoke(); }

  /// Send this to the peer in a message. The peer passes it to RemoteKey::unpack().
  const std::string& packed_key() const { return packed_key_; }

  /// Ends the peer's access. `done` runs once the peer can no longer touch the memory. It runs on a
  /// worker, or within this call if the messenger has stopped or this exposure is empty.
  void revoke(Task done = {}) {
    if (revoke_) {
      revoke_(std::move(done));
    } else if (done) {
      done();
    }
  }

 private:
  friend class RemoteAccess;

  std::string packed_key_;
  Callback<void(Task)> revoke_;
};

}  // namespace msgr
