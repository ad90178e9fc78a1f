#pragma once

// The message types that `msgr serve` answers. A reply has its request's type and tid.

#include <cstdint>

namespace msgr::tool {

/// As a Ceph monitor's: the reply's front holds a text behind its length.
inline constexpr uint16_t kPingType = 2;
/// The reply is a copy.
inline constexpr uint16_t kEchoType = 0x7001;
/// The reply is empty.
inline constexpr uint16_t kSinkType = 0x7002;

}  // namespace msgr::tool
