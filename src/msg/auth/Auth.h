#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "msg/Buffer.h"
#include "msg/Callback.h"
#include "msg/Entity.h"
#include "msg/Error.h"

namespace msgr {

/// How the frames after authentication are protected. The values are msgr2's.
enum class ConnectionMode : uint32_t { crc = 1, secure = 2 };

/// Key material, which is wiped when it is destroyed or replaced.
class MSGR_API Secret {
 public:
  Secret() = default;
  explicit Secret(Bytes bytes) : bytes_(bytes.begin(), bytes.end()) {}
  /// Zeros, to be filled through mutable_bytes().
  explicit Secret(size_t size) : bytes_(size) {}
  Secret(const Secret&) = default;
  Secret(Secret&&) noexcept = default;
  Secret& operator=(Secret other) noexcept {
    bytes_.swap(other.bytes_);
    return *this;
  }
  ~Secret();

  Bytes bytes() const { return bytes_; }
  MutableBytes mutable_bytes() { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }

 private:
  std::vector<std::byte> bytes_;
};

struct AuthContext {
  EntityType own_type = EntityType::client;
  /// The name to authenticate as, such as `client.admin` or `osd.3`.
  std::string own_name{};
  /// What the peer's HELLO claims.
  EntityType peer_type = EntityType::any;
  /// For accept(): the mode that was chosen.
  ConnectionMode mode = ConnectionMode::crc;
};

/// The result of one AuthExchange::step().
struct AuthStep {
  /// If set, authentication has failed and the other fields mean nothing.
  Error error{};
  /// The bytes to send to the peer. Once a dialler has set `done`, it sends nothing further.
  std::string payload{};
  bool done = false;

  // Once done:
  std::string peer_name{};      ///< The name that the peer has proved; empty if none.
  uint64_t global_id = 0;       ///< The accepting end passes it to the dialler.
  Secret session_key{};         ///< Signs the handshake; empty for no signature.
  Secret connection_secret{};   ///< At least 40 bytes, for secure mode.
  uint64_t peer_global_id = 0;  ///< See ConnectionInfo.
  std::string peer_caps{};
  /// A dialler that sets it goes by this number on the socket, and not by its messenger's.
  std::optional<int64_t> own_number{};
};

/// One end of one socket's authentication. It is made, called and destroyed on that socket's
/// worker, one step at a time.
class MSGR_API AuthExchange {
 public:
  /// Call it exactly once, during step() or later, from any thread. If the socket has closed
  /// meanwhile, the call does nothing.
  using Reply = Callback<void(AuthStep)>;

  virtual ~AuthExchange() = default;

  /// `payload` holds the peer's latest bytes, and is valid only during the call. It is empty for a
  /// dialler's first step. `peer_done` tells a dialler that the acceptor has finished, so this step
  /// must set either `done` or `error`.
  virtual void step(Bytes payload, bool peer_done, Reply reply) = 0;
  /// Gives a dialler the acceptor's AuthStep::global_id, just before the step with `peer_done`.
  virtual void on_global_id(uint64_t /*global_id*/) {}
};

/// A way to authenticate. All workers share it, so it must be thread-safe, and it must not block.
class MSGR_API AuthMethod {
 public:
  virtual ~AuthMethod() = default;

  /// Its number on the wire. Ceph uses 1 (none), 2 (cephx) and 4 (GSS).
  virtual uint32_t id() const = 0;
  virtual std::string name() const = 0;
  /// Whether it yields a connection secret.
  virtual bool supports_secure_mode() const = 0;

  /// Begin an exchange as the dialler or the acceptor. Return null if the method cannot be used in
  /// that role or with that peer.
  virtual std::unique_ptr<AuthExchange> dial(const AuthContext& context) = 0;
  virtual std::unique_ptr<AuthExchange> accept(const AuthContext& context) = 0;
};

}  // namespace msgr
