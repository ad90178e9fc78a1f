#pragma once

// Kerberos's aes256-cts-hmac-sha384-192 (RFC 8009), which Ceph calls aes256k, from OpenSSL's KDF,
// cipher and MAC. All of `key` goes into the KDF, even if it has more than the RFC's 32 bytes.

#include <optional>
#include <string>

#include "msg/auth/Auth.h"

namespace msgr {

inline constexpr size_t kRfc8009ConfounderBytes = 16;

/// `confounder` is kRfc8009ConfounderBytes fresh random bytes. The result is 40 bytes longer than
/// `plain`.
Result<std::string> rfc8009_encrypt(const Secret& key, uint32_t usage, Bytes confounder,
                                    Bytes plain);
/// Nothing if the key or the usage is wrong, or the bytes are damaged.
std::optional<Secret> rfc8009_decrypt(const Secret& key, uint32_t usage, Bytes encrypted);

}  // namespace msgr
