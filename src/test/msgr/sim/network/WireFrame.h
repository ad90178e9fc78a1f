#pragma once

// The simulator's own reading of msgr2.1 in crc mode. It shares no code with the protocol that it
// watches.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace msgr::sim {

enum class Tag : uint8_t {
  hello = 1,
  auth_request = 2,
  auth_done = 6,
  auth_signature = 7,
  client_ident = 8,
  server_ident = 9,
  missing_features = 10,
  reconnect = 11,
  reset = 12,
  retry = 13,
  retry_global = 14,
  reconnect_ok = 15,
  wait = 16,
  message = 17,
  keepalive = 18,
  keepalive_ack = 19,
  ack = 20,
  goodbye = 128,
  // Not frames, but they cross the network too.
  dial = 253,
  banner = 254,
  end = 255,
};

/// A frame's place in its stream, and its first segment.
struct WireFrame {
  /// The u64 at `offset` in the first segment, or that far from its end if negative.
  uint64_t word(int offset) const;
  uint64_t seq() const { return word(0); }
  uint64_t tid() const { return word(8); }
  uint16_t type() const { return static_cast<uint16_t>(word(16)); }
  /// Whether it is a message of calls or streams, whose tid is no MessageId.
  bool is_rpc() const { return tag == Tag::message && type() >= 0xffe0; }
  /// Whether it tells a caller to send its request again later.
  bool says_busy() const { return tag == Tag::message && type() == 0xffe2 && first_of_front == 2; }
  std::string describe() const;

  Tag tag = Tag::end;
  size_t begin = 0;
  size_t end = 0;
  std::string body{};
  uint8_t first_of_front = 0;
};

/// The frame that begins at `offset`, if `stream` holds all of it. At 0 that is the banner.
std::optional<WireFrame> read_frame(std::string_view stream, size_t offset);

/// A banner that offers revision 1 alone, as Ceph's does.
std::string plain_banner();
/// A frame of one segment.
std::string write_frame(Tag tag, std::string_view body);

}  // namespace msgr::sim
