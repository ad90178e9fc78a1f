#pragma once

// The message types that `msgr serve` answers. A reply has its request's type and tid.

#include <cstdint>

#include "msg/Message.h"
#include "msg/RemoteKey.h"

namespace msgr::tool {

/// Answered as a Ceph monitor does: the reply's front holds a length and then a text.
inline constexpr uint16_t kPingType = 2;
/// The reply is a copy.
inline constexpr uint16_t kEchoType = 0x7001;
/// The reply is empty.
inline constexpr uint16_t kSinkType = 0x7002;
/// Asks for the connection's region, which starts out as fill_with_noise() leaves it. The front
/// holds its u64 size; the reply's holds two strings, a packed key and the reason if there is none.
inline constexpr uint16_t kExposeType = 0x7003;
/// The limit on the regions of all connections together.
inline constexpr uint64_t kMaxRegionBytes = 1 << 30;
/// The front holds a u64 offset and size. The reply's data is that part of the region, or empty.
inline constexpr uint16_t kReadBackType = 0x7004;
/// The reply's front holds the server's u64 `copied_bytes`, and the PortCounters of the
/// connection's port. It may overtake other replies, or be overtaken. Release 0.1 sends none.
inline constexpr uint16_t kStatusType = 0x7005;

/// Reads the front of a reply to kExposeType.
Result<RemoteKey> read_region_key(Bytes front);

/// The bytes depend only on how many there are.
void fill_with_noise(MutableBytes bytes);

/// An empty message with the request's type and tid.
inline MessagePtr make_reply(const Message& request) {
  MessagePtr reply = make_message(request.type);
  reply->tid = request.tid;
  return reply;
}

}  // namespace msgr::tool
