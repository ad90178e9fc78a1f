#pragma once

// The built-in methods.

#include <memory>

#include "msg/auth/Auth.h"

namespace msgr {

class KeyringFile;

inline constexpr uint32_t kAuthNone = 1;
inline constexpr uint32_t kAuthCephx = 2;
/// "psk" in ASCII, far from the numbers that Ceph hands out.
inline constexpr uint32_t kAuthPsk = 0x70736b;

std::shared_ptr<AuthMethod> make_none_method();
Result<std::shared_ptr<AuthMethod>> make_psk_method(std::shared_ptr<KeyringFile> keyring);
std::shared_ptr<AuthMethod> make_cephx_method(std::shared_ptr<KeyringFile> keyring);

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
