#pragma once

// cephx's envelope around a version, a magic number and the contents. The key's type chooses the
// cipher.

#include <optional>
#include <string>

#include "msg/auth/KeyTable.h"

namespace msgr {

/// What an envelope holds. With an aes256k key, one that was sealed for another usage does not
/// open.
enum class SealUsage : uint32_t {
  connection_secret = 0x03,
  session_key = 0x04,
  hidden_ticket = 0x05,
  authorizer = 0x10,
  challenge = 0x11,
  authorizer_reply = 0x12,
  rotating_keys = 0x20,
  ticket = 0x30,
};

/// Whether cephx can use a key of this type and size.
bool suits_cephx(const Key& key);

/// The result has no length in front.
Result<std::string> cephx_seal(const Key& key, SealUsage usage, Bytes contents);
/// Nothing if the key is wrong or the bytes are damaged, with no hint of which check failed.
std::optional<Secret> cephx_unseal(const Key& key, SealUsage usage, Bytes sealed);

/// The answer to the monitor's challenge, which proves that we hold `key`.
Result<uint64_t> cephx_proof(const Key& key, uint64_t server_challenge, uint64_t client_challenge);

}  // namespace msgr
