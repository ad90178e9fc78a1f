#pragma once

#include "msg/async/protocol/Crc32c.h"
#include "msg/async/protocol/FrameLayout.h"

namespace msgr::protocol {

/// A MESSAGE frame in crc mode that lies in the input in one piece, as most small ones do. It is
/// verified in one step, without the FrameReader's stages.
class WholeMessage {
 public:
  /// Whether `input` begins with such a frame, intact, with sections of less than `limit_bytes` in
  /// all. Whatever it turns down is for the FrameReader, which also names any fault.
  [[gnu::always_inline]] bool verify(Bytes input, size_t limit_bytes, Checksums checksums) {
    if (input.size() < kMessageStartBytes) {
      return false;
    }
    start_ = input.data();
    const auto preamble = load<Preamble>(start_);
    sizes_ = {preamble.segments[1].length, preamble.segments[2].length,
              preamble.segments[3].length};
    section_bytes_ = size_t{sizes_[0]} + sizes_[1] + sizes_[2];
    if (preamble.tag != Tag::message || preamble.flags != 0 ||
        preamble.segments[0].length != sizeof(MessageHead) ||
        preamble.segment_count != segment_count_for(sizes_) || section_bytes_ >= limit_bytes ||
        frame_bytes() > input.size()) {
      return false;
    }
    if (checksums == Checksums::none) {
      return section_bytes_ == 0 || is_complete(load_epilogue());
    }
    return is_followed_by_its_crc(kPreambleCrcSeed, {start_, kPreambleCheckedBytes}) &&
           is_followed_by_its_crc(kSegmentCrcSeed,
                                  {start_ + sizeof(Preamble), sizeof(MessageHead)}) &&
           (section_bytes_ == 0 || has_intact_sections(checksums == Checksums::all));
  }

  // Once it is verified, and while the input is valid.
  const MessageHead& head() const {
    return *reinterpret_cast<const MessageHead*>(start_ + sizeof(Preamble));  // It is packed.
  }
  const SectionSizes& sizes() const { return sizes_; }
  /// Front, middle and data, one after another.
  Bytes sections() const { return {start_ + kMessageStartBytes, section_bytes_}; }
  size_t frame_bytes() const { return message_frame_bytes(section_bytes_); }

 private:
  CrcEpilogue load_epilogue() const {
    return load<CrcEpilogue>(sections().data() + section_bytes_);
  }
  static bool is_complete(const CrcEpilogue& epilogue) {
    return (epilogue.status & kStatusMask) == kStatusComplete;
  }
  static bool is_followed_by_its_crc(uint32_t seed, Bytes bytes) {
    return short_crc32c(seed, bytes) == load<uint32_t>(bytes.data() + bytes.size());
  }

  [[gnu::always_inline]] bool has_intact_sections(bool check_data_crc) const {
    const std::byte* front = sections().data();
    const std::byte* middle = front + sizes_[0];
    const std::byte* data = middle + sizes_[1];
    const CrcEpilogue epilogue = load_epilogue();
    return is_complete(epilogue) &&
           epilogue.crcs[0] == short_crc32c(kSegmentCrcSeed, {front, sizes_[0]}) &&
           (segment_count_for(sizes_) < 3 ||
            epilogue.crcs[1] == short_crc32c(kSegmentCrcSeed, {middle, sizes_[1]})) &&
           (sizes_[2] == 0 || !check_data_crc ||
            epilogue.crcs[2] == short_crc32c(kSegmentCrcSeed, {data, sizes_[2]}));
  }

  // Set by verify().
  const std::byte* start_;
  SectionSizes sizes_;
  size_t section_bytes_;
};

}  // namespace msgr::protocol
