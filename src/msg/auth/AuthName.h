#pragma once

// Names such as `client.admin`: an entity type, a dot, and an id that may be empty, as in `mon.`.

#include <string>
#include <string_view>

#include "msg/auth/Auth.h"

namespace msgr {

inline constexpr size_t kMaxAuthNameBytes = 255;
/// Ceph's monitors share this one name.
inline constexpr std::string_view kMonitorsName = "mon.";

/// Whether the name is fit for a keyring's section and for a handshake.
Error check_auth_name(std::string_view name);
bool names_type(std::string_view name, EntityType type);

/// The first byte of a request with method none or cephx.
enum class RequestForm : uint8_t { to_daemon = 1, to_monitor = 10 };

/// A request that states the dialler's name, and the global id that it wants to keep.
std::string encode_name_request(RequestForm form, const AuthContext& context,
                                uint64_t global_id = 0);

}  // namespace msgr
