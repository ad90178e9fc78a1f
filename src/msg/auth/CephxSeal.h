#pragma once

// cephx's envelope: AES-128-CBC with a fixed IV over a version, a magic number and the contents.

#include <optional>
#include <string>

#include "msg/auth/Auth.h"

namespace msgr {

/// `key` has 16 bytes. The result has no length in front.
Result<std::string> cephx_seal(const Secret& key, Bytes contents);
/// Nothing if the key is wrong or the bytes are damaged, with no hint of which check failed.
std::optional<Secret> cephx_unseal(const Secret& key, Bytes sealed);

/// The answer to the monitor's challenge, which proves that we hold `key`.
Result<uint64_t> cephx_proof(const Secret& key, uint64_t server_challenge,
                             uint64_t client_challenge);

}  // namespace msgr
