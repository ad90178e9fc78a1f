#pragma once

// Writes the parts of a frame in crc mode, into memory that the caller has reserved.

#include <new>

#include "msg/async/protocol/Crc32c.h"
#include "msg/async/protocol/FrameLayout.h"
#include "msg/internal/BufferAccess.h"

namespace msgr::protocol {

inline SectionSizes sizes_of(const Sections& sections) {
  return {static_cast<uint32_t>(sections[0]->size()), static_cast<uint32_t>(sections[1]->size()),
          static_cast<uint32_t>(sections[2]->size())};
}

/// 0 if the peer has agreed to verify none.
template <bool kChecked>
[[gnu::always_inline]] inline uint32_t checksum_if(uint32_t seed, Bytes bytes) {
  return kChecked ? short_crc32c(seed, bytes) : 0;
}

template <bool kChecked = true>
[[gnu::always_inline]] inline void store_preamble(std::byte* out, Tag tag, size_t first_bytes,
                                                  const SectionSizes& sizes) {
  constexpr uint16_t kWord = 8;
  constexpr uint16_t kPage = kPageBytes;
  const uint8_t count = segment_count_for(sizes);
  new (out) Preamble{.tag = tag,
                     .segment_count = count,
                     .segments = {{{static_cast<uint32_t>(first_bytes), kWord},
                                   {sizes[0], count > 1 ? kWord : uint16_t{0}},
                                   {sizes[1], count > 2 ? kWord : uint16_t{0}},
                                   {sizes[2], count > 3 ? kPage : uint16_t{0}}}},
                     .flags = 0,
                     .reserved = 0,
                     .crc = 0};
  store(out + kPreambleCheckedBytes,
        checksum_if<kChecked>(kPreambleCrcSeed, {out, kPreambleCheckedBytes}));
}

/// A segment beyond the count has a checksum of 0.
inline CrcEpilogue make_epilogue(const SectionSizes& sizes,
                                 const std::array<uint32_t, kSections>& crcs, bool data_crc) {
  const uint8_t count = segment_count_for(sizes);
  return {kStatusComplete, {crcs[0], count > 2 ? crcs[1] : 0, count > 3 && data_crc ? crcs[2] : 0}};
}

/// Copies a small section to `out`, which it advances, and returns the checksum.
template <bool kChecked>
[[gnu::always_inline]] inline uint32_t pack_section(const BufferList& section, std::byte*& out) {
  if (section.empty()) {
    return kSegmentCrcSeed;
  }
  const MutableBytes packed(std::exchange(out, out + section.size()), section.size());
  if (const Buffer* piece = BufferAccess::only_piece(section)) {
    std::memcpy(packed.data(), piece->data(), packed.size());
  } else {
    section.copy_to(packed);
  }
  return checksum_if<kChecked>(kSegmentCrcSeed, packed);
}

/// A whole MESSAGE frame with small sections, of message_frame_bytes().
template <bool kChecked>
[[gnu::always_inline]] inline void store_message(std::byte* out, const MessageHead& head,
                                                 const Sections& sections, bool data_crc) {
  const SectionSizes sizes = sizes_of(sections);
  std::byte* head_out = out + sizeof(Preamble);
  store(head_out, head);
  store_preamble<kChecked>(out, Tag::message, sizeof head, sizes);
  store(head_out + sizeof head, checksum_if<kChecked>(kSegmentCrcSeed, {head_out, sizeof head}));
  if (segment_count_for(sizes) > 1) {
    out += kMessageStartBytes;
    const std::array crcs = {pack_section<kChecked>(*sections[0], out),
                             pack_section<kChecked>(*sections[1], out),
                             pack_section<kChecked>(*sections[2], out)};
    store(out, make_epilogue(sizes, crcs, data_crc));
  }
}

}  // namespace msgr::protocol
