#pragma once

// The built-in methods.

#include <functional>
#include <memory>

#include "msg/auth/Auth.h"

namespace msgr {

class KeyringFile;
struct Login;

inline constexpr uint32_t kAuthNone = 1;
inline constexpr uint32_t kAuthCephx = 2;
/// "psk" in ASCII, far from the numbers that Ceph hands out.
inline constexpr uint32_t kAuthPsk = 0x70736b;
inline constexpr std::string_view kCephxName = "cephx";

std::shared_ptr<AuthMethod> make_none_method();
Result<std::shared_ptr<AuthMethod>> make_psk_method(std::shared_ptr<KeyringFile> keyring);

/// What a monitor client wants of a login, beyond a socket to the monitor.
struct LoginPlan {
  /// A mask of the services to get tickets for.
  uint32_t services = 0;
  /// If set, its global id is kept.
  std::shared_ptr<const Login> earlier{};
  /// Runs on the socket's worker, before the monitor has proved itself.
  std::function<void(Login)> on_login{};
};

/// cephx towards monitors. `plan` is asked at the start of each login.
std::shared_ptr<AuthMethod> make_cephx_method(std::shared_ptr<KeyringFile> keyring,
                                              std::function<LoginPlan()> plan = {});

class CephxMethod : public AuthMethod {
 public:
  uint32_t id() const final { return kAuthCephx; }
  std::string name() const final { return std::string(kCephxName); }
  bool supports_secure_mode() const final { return true; }
};

/// Whether the monitors give out tickets for daemons of this type.
inline bool takes_tickets(EntityType type) {
  return type == EntityType::osd || type == EntityType::mds || type == EntityType::mgr;
}

/// Ceph's daemons tell clients apart by their number, and drop what looks like a repeated request.
inline std::optional<int64_t> number_under_cephx(EntityType own_type, uint64_t global_id) {
  return own_type == EntityType::client ? std::optional(static_cast<int64_t>(global_id))
                                        : std::nullopt;
}

/// Wraps `exchange` so that it sees the keys that are in the keyring's file now. If the file has
/// changed, the first step waits until it has been read, and runs on the thread that read it;
/// `exchange` may then be destroyed there. No reply comes after the wrapper has been destroyed.
std::unique_ptr<AuthExchange> with_current_keys(std::shared_ptr<KeyringFile> keyring,
                                                std::shared_ptr<AuthExchange> exchange);

/// A dialler's exchange that can begin again on the same socket after its key has been refused.
class RetriableExchange : public AuthExchange {
 public:
  /// The next attempt, or null after the last. Its first step fails with `refusal` if the keyring,
  /// as it is by then, has no other key to try.
  virtual std::unique_ptr<AuthExchange> retry(Error refusal) const = 0;
};

/// An exchange that answers each step before the call returns.
class ImmediateExchange : public AuthExchange {
 public:
  void step(Bytes payload, bool peer_done, Reply reply) final { reply(answer(payload, peer_done)); }

 protected:
  virtual AuthStep answer(Bytes payload, bool peer_done) = 0;

  static AuthStep denied(std::string reason) {
    return {.error = {Errc::permission_denied, std::move(reason)}};
  }
};

}  // namespace msgr
