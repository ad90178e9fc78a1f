#pragma once

// What a cephx client says to a monitor to log in, and the tickets that it gets back. The same
// bytes renew a login later.

#include <map>
#include <string>

#include "msg/Time.h"
#include "msg/auth/cephx/CephxSeal.h"

namespace msgr {

/// A service's number is its entity type, or this for the monitors' own authentication.
inline constexpr uint32_t kAuthService = 0x20;

struct Ticket {
  Key session_key{};
  Duration validity{};
  /// Only the service can read it. It is sent as it came.
  std::string encoded{};
};

struct Login {
  uint64_t global_id = 0;
  /// The socket's challenge, which each renewal on it answers again.
  uint64_t server_challenge = 0;
  /// When the request was made, from which the tickets' validity counts.
  TimePoint asked_at{};
  /// By service. That of kAuthService is always there.
  std::map<uint32_t, Ticket> tickets{};
};

struct LoginReply {
  std::map<uint32_t, Ticket> tickets{};
  Secret connection_secret{};  ///< Empty in crc mode, and in a renewal.
};

/// `services` is a mask of the tickets that are wanted. With `earlier`, the global id is kept.
Result<std::string> encode_login_request(const Key& key, uint64_t server_challenge,
                                         uint32_t services, const Login* earlier);
/// `earlier` is that of the request. The error only says what is wrong with the reply.
Result<LoginReply> decode_login_reply(Bytes reply, const Key& key, const Login* earlier);

/// A view, so that a secret is not copied.
inline Bytes read_blob(Decoder& in) { return in.get_raw(in.read<uint32_t>()); }
/// Opens an envelope, and gives what `read(Decoder&)` makes of its contents, if they decode.
///
/// With an aes key nothing may be left over. That cipher has no tag, so a peer could append blocks
/// to a recorded envelope, see whether we accept their padding, and so decrypt any of them.
template <typename Read>
auto unseal_with(const Key& key, SealUsage usage, Bytes sealed, Read read) {
  const std::optional<Secret> contents = cephx_unseal(key, usage, sealed);
  Decoder in(contents ? contents->bytes() : Bytes());
  auto value = read(in);
  const bool whole = contents && !in.error() && (in.remaining() == 0 || key.type != kKeyTypeAes);
  return whole ? std::optional(std::move(value)) : std::nullopt;
}

/// Reads an unsigned 32-bit count of seconds, and one of nanoseconds.
Duration read_utime(Decoder& in);
Result<uint64_t> random_number();

}  // namespace msgr
