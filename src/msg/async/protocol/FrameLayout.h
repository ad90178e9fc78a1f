#pragma once

// The fixed layouts of msgr2.1, and our additions to it (docs/wire.md).

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "msg/Buffer.h"

namespace msgr::protocol {

inline constexpr std::string_view kBannerMagic = "ceph v2\n";

// Banner feature bits. Ours count down from the top, away from Ceph's.
inline constexpr uint64_t kRevision1 = 1;
inline constexpr uint64_t kHeartbeats = uint64_t{1} << 63U;
inline constexpr uint64_t kGoodbye = uint64_t{1} << 62U;
inline constexpr uint64_t kNoDataCrc = uint64_t{1} << 61U;
inline constexpr uint64_t kRemoteAccess = uint64_t{1} << 60U;
inline constexpr uint64_t kNoCrc = uint64_t{1} << 59U;
inline constexpr uint64_t kCalls = uint64_t{1} << 58U;
inline constexpr uint64_t kLeaving = uint64_t{1} << 57U;

/// Which checksums of a frame in crc mode the reader verifies, and so the writer must compute.
enum class Checksums : uint8_t { all, all_but_data, none };

struct Banner {
  uint64_t supported = 0;
  uint64_t required = 0;
};

enum class Tag : uint8_t {
  hello = 1,
  auth_request = 2,
  auth_bad_method = 3,
  auth_reply_more = 4,
  auth_request_more = 5,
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
  remote_access = 129,
  leaving = 130,
  leaving_seen = 131,
};

/// Whether the frame has a short head and then front, middle and data. Others have one segment.
constexpr bool has_sections(Tag tag) { return tag == Tag::message || tag == Tag::remote_access; }

inline constexpr size_t kSections = 3;
inline constexpr size_t kDataSection = 2;
using SectionSizes = std::array<uint32_t, kSections>;
/// Front, middle and data.
using Sections = std::array<const BufferList*, kSections>;

#pragma pack(push, 1)

struct Preamble {
  struct Segment {
    uint32_t length;
    uint16_t alignment;
  };

  Tag tag;
  uint8_t segment_count;
  std::array<Segment, 1 + kSections> segments;
  uint8_t flags;
  uint8_t reserved;
  uint32_t crc;
};

struct CrcEpilogue {
  uint8_t status;
  uint32_t crcs[kSections];
};

/// The head of a MESSAGE frame.
struct MessageHead {
  uint64_t seq;
  uint64_t tid;
  uint16_t type;
  uint16_t priority;
  uint16_t version;
  uint32_t data_pre_padding;
  uint16_t data_offset;
  uint64_t ack_seq;
  uint8_t flags;
  uint16_t compat_version;
  uint16_t reserved;
};

#pragma pack(pop)

static_assert(sizeof(Preamble) == 32 && sizeof(CrcEpilogue) == 13 && sizeof(MessageHead) == 41);

inline constexpr size_t kPreambleCheckedBytes = sizeof(Preamble) - sizeof(uint32_t);
/// In crc mode: the preamble of a MESSAGE frame, its head, and the head's checksum.
inline constexpr size_t kMessageStartBytes =
    sizeof(Preamble) + sizeof(MessageHead) + sizeof(uint32_t);
inline constexpr uint8_t kStatusMask = 0x0f;
inline constexpr uint8_t kStatusComplete = 0x0e;
inline constexpr uint8_t kStatusAborted = 0x01;
inline constexpr uint8_t kMessageFlags = 3;

// Secure mode pads segments to the cipher's block, and keeps the start of the first one with the
// preamble.
inline constexpr size_t kCipherBlockBytes = 16;
inline constexpr size_t kInlineBytes = 48;
constexpr size_t padded(size_t size) {
  return (size + kCipherBlockBytes - 1) & ~(kCipherBlockBytes - 1);
}

/// The plaintext of a secure frame's last block: its sections and the epilogue.
constexpr size_t last_block_bytes(const SectionSizes& sizes) {
  return padded(sizes[0]) + padded(sizes[1]) + padded(sizes[2]) + kCipherBlockBytes;
}

/// In crc mode.
constexpr size_t message_frame_bytes(size_t section_bytes) {
  return kMessageStartBytes + (section_bytes == 0 ? 0 : section_bytes + sizeof(CrcEpilogue));
}

/// Empty sections at the end of a frame are left out.
constexpr uint8_t segment_count_for(const SectionSizes& sizes) {
  return sizes[2] > 0 ? 4 : sizes[1] > 0 ? 3 : sizes[0] > 0 ? 2 : 1;
}

/// From the end of a frame's head to the start of one of its sections.
constexpr size_t bytes_before_section(const SectionSizes& sizes, size_t section, bool secure) {
  size_t total = 0;
  for (size_t i = 0; i < section; ++i) {
    total += secure ? padded(sizes[i]) : sizes[i];
  }
  return total;
}

template <typename Layout>
Layout load(const std::byte* bytes) {
  Layout layout;
  std::memcpy(&layout, bytes, sizeof layout);
  return layout;
}

template <typename Layout>
void store(std::byte* bytes, const Layout& layout) {
  std::memcpy(bytes, &layout, sizeof layout);
}

template <typename Layout>
Bytes bytes_of(const Layout& layout) {
  return {reinterpret_cast<const std::byte*>(&layout), sizeof layout};
}

constexpr bool covers_section(Checksums checksums, size_t section) {
  return checksums == Checksums::all ||
         (checksums == Checksums::all_but_data && section != kDataSection);
}

}  // namespace msgr::protocol
