#include "msg/async/protocol/FrameReader.h"

#include <fmt/core.h>

#include <algorithm>

#include "msg/Log.h"
#include "msg/async/protocol/Crc32c.h"
#include "msg/os/Assert.h"

namespace msgr::protocol {
namespace {

constexpr const char* kForgedFrame =
    "a frame failed its integrity check: it was changed on the way";

Error wrong_magic(std::string_view magic) {
  if (magic.starts_with("msgr")) {  // Another stack's hello, such as `msgrRDMA`.
    return {Errc::stack_mismatch,
            fmt::format(
                "the peer speaks {} and this end TCP; give both the same ms_type, or async+auto",
                printable(magic.substr(4)))};
  }
  if (magic.starts_with("ceph v0")) {
    return {Errc::wrong_peer, "the peer speaks msgr1; use its v2 port (3300 on a monitor)"};
  }
  return {Errc::wrong_peer,
          fmt::format("the peer does not speak msgr2: it began with '{}'", printable(magic))};
}

}  // namespace

// Here and in the writer, `inline` marks the steps of a small secure message, where calls would be
// a third of the cost.

FrameReader::Event FrameReader::read(Bytes& input) {
  while (true) {
    const Stage before = stage_;
    const Event event = step(input);
    if (event != Event::need_more || (input.empty() && stage_ == before)) {
      return event;
    }
  }
}

inline FrameReader::Event FrameReader::step(Bytes& input) {
  switch (stage_) {
    case Stage::magic:
    case Stage::banner_length:
    case Stage::features:
      return read_banner(input);
    case Stage::preamble:
      if (read_preamble(input) == Event::error) {
        break;
      }
      if (stage_ == Stage::preamble) {
        return Event::need_more;
      }
      [[fallthrough]];
    case Stage::first_segment:
      return cipher_ ? read_secure_first_segment(input) : read_first_segment(input);
    case Stage::head:
      return Event::head;
    case Stage::padding: {
      const size_t size = padded(sizes_[section_]) - sizes_[section_];
      if (const std::byte* padding = gather(input, size)) {
        std::array<std::byte, kCipherBlockBytes> discarded{};
        cipher_->transform({padding, size}, discarded.data());
        seek_section(section_ + 1);
      }
      return Event::need_more;
    }
    case Stage::section:
      copy_section(input);
      if (stage_ != Stage::epilogue) {
        return Event::need_more;
      }
      [[fallthrough]];
    case Stage::epilogue:
      return read_epilogue(input);
    case Stage::failed:
      break;
  }
  return Event::error;
}

FrameReader::Event FrameReader::read_banner(Bytes& input) {
  const size_t size = stage_ == Stage::magic           ? kBannerMagic.size()
                      : stage_ == Stage::banner_length ? sizeof(uint16_t)
                                                       : banner_bytes_;
  const std::byte* bytes = gather(input, size);
  if (bytes == nullptr) {
    return Event::need_more;
  }
  if (stage_ == Stage::magic) {
    if (const std::string_view magic = as_text({bytes, size}); magic != kBannerMagic) {
      const Error error = wrong_magic(magic);
      return fail(error.code(), error.message());
    }
    stage_ = Stage::banner_length;
    return Event::need_more;
  }
  if (stage_ == Stage::banner_length) {
    banner_bytes_ = load<uint16_t>(bytes);
    if (banner_bytes_ < sizeof(Banner) || banner_bytes_ > max_control_bytes_) {
      return fail(Errc::protocol_error,
                  fmt::format("the peer's banner claims {} bytes", banner_bytes_));
    }
    stage_ = Stage::features;
    return Event::need_more;
  }
  banner_ = {load<uint64_t>(bytes), load<uint64_t>(bytes + sizeof(uint64_t))};
  stage_ = Stage::preamble;
  return Event::banner;
}

inline FrameReader::Event FrameReader::read_preamble(Bytes& input) {
  constexpr size_t kSecureBytes = sizeof(Preamble) + kInlineBytes;
  const std::byte* bytes =
      gather(input, cipher_ ? kSecureBytes + FrameCipher::kTagBytes : sizeof(Preamble));
  if (bytes == nullptr) {
    return Event::need_more;
  }
  std::array<std::byte, kSecureBytes> plain;
  if (cipher_) {
    cipher_->begin_block(kSecureBytes);
    cipher_->transform({bytes, kSecureBytes}, plain.data());
    if (!cipher_->check_tag(bytes + kSecureBytes)) {
      return fail(Errc::corrupt, kForgedFrame);
    }
    bytes = plain.data();
    std::memcpy(head_.data(), bytes + sizeof(Preamble), kInlineBytes);
  }
  stage_ = Stage::first_segment;
  preamble_ = load<Preamble>(bytes);
  return check_preamble();
}

FrameReader::Event FrameReader::check_preamble() {
  if (checksums_ != Checksums::none &&
      crc32c(kPreambleCrcSeed, bytes_of(preamble_).first(kPreambleCheckedBytes)) != preamble_.crc) {
    return fail(Errc::corrupt, "a frame's preamble failed its checksum");
  }
  const size_t count = preamble_.segment_count;
  const size_t most = has_sections(tag()) ? 1 + kSections : 1;
  if (count == 0 || count > most || (count > 1 && preamble_.segments[count - 1].length == 0)) {
    return fail(Errc::protocol_error,
                fmt::format("a frame with tag {} has a bad count of segments, {}",
                            static_cast<int>(tag()), count));
  }
  if (preamble_.flags != 0) {
    return fail(Errc::protocol_error,
                "a frame is compressed or has other flags that were not agreed");
  }
  const size_t first = preamble_.segments[0].length;
  if (has_sections(tag()) && first > head_.size()) {
    return fail(Errc::protocol_error, fmt::format("a message's header claims {} bytes", first));
  }
  if (first > max_control_bytes_) {
    return fail(Errc::too_large,
                fmt::format("a frame of {} bytes is over ms_max_handshake_frame_bytes ({})", first,
                            max_control_bytes_));
  }
  for (size_t i = 0; i < kSections; ++i) {
    sizes_[i] = i + 1 < count ? preamble_.segments[i + 1].length : 0;
  }
  return Event::need_more;
}

inline FrameReader::Event FrameReader::read_first_segment(Bytes& input) {
  const size_t size = preamble_.segments[0].length;
  if (size == 0) {
    return announce({});
  }
  const std::byte* bytes = gather(input, size + sizeof(uint32_t));
  if (bytes == nullptr) {
    return Event::need_more;
  }
  if (checksums_ != Checksums::none &&
      crc32c(kSegmentCrcSeed, {bytes, size}) != load<uint32_t>(bytes + size)) {
    return fail(Errc::corrupt, "a frame's first segment failed its checksum");
  }
  if (has_sections(tag())) {
    // The caller may wait for a throttle before it answers, and the input is gone by then.
    std::memcpy(head_.data(), bytes, size);
    bytes = head_.data();
  }
  return announce({bytes, size});
}

FrameReader::Event FrameReader::read_secure_first_segment(Bytes& input) {
  const size_t size = preamble_.segments[0].length;
  if (size <= kInlineBytes) {
    return announce({head_.data(), size});
  }
  const size_t rest = padded(size) - kInlineBytes;
  const std::byte* bytes = gather(input, rest + FrameCipher::kTagBytes);
  if (bytes == nullptr) {
    return Event::need_more;
  }
  plain_.assign(head_.begin(), head_.end());
  plain_.resize(padded(size));
  cipher_->begin_block(rest);
  cipher_->transform({bytes, rest}, plain_.data() + kInlineBytes);
  if (!cipher_->check_tag(bytes + rest)) {
    return fail(Errc::corrupt, kForgedFrame);
  }
  return announce({plain_.data(), size});
}

inline FrameReader::Event FrameReader::announce(Bytes payload) {
  payload_ = payload;
  stage_ = has_sections(tag()) ? Stage::head : Stage::preamble;
  return has_sections(tag()) ? Event::head : Event::control;
}

void FrameReader::receive_sections(const Sections& sections) {
  MSGR_ASSERT(stage_ == Stage::head);
  sections_ = sections;
  crcs_.fill(kSegmentCrcSeed);
  if (cipher_ && preamble_.segment_count > 1) {
    cipher_->begin_block(last_block_bytes(sizes_));
  }
  seek_section(0);
}

inline void FrameReader::seek_section(size_t section) {
  while (section < kSections && sizes_[section] == 0) {
    ++section;
  }
  if (section == kSections) {
    stage_ = Stage::epilogue;
    return;
  }
  MSGR_ASSERT(sections_[section]->size() == sizes_[section]);
  stage_ = Stage::section;
  section_ = section;
  missing_ = sizes_[section];
  next_buffer_ = sections_[section]->buffers().data();
  buffer_rest_ = {};
}

inline MutableBytes FrameReader::next_piece(size_t at_most) {
  if (buffer_rest_.empty()) {
    buffer_rest_ = (next_buffer_++)->bytes();
  }
  const size_t size = std::min(at_most, buffer_rest_.size());
  return std::exchange(buffer_rest_, buffer_rest_.subspan(size)).first(size);
}

/// Checksums `from`, or decrypts it into `piece`, and advances. The two may be the same memory.
inline void FrameReader::absorb(Bytes from, MutableBytes piece) {
  if (cipher_) {
    cipher_->transform(from, piece.data());
  } else if (covers_section(checksums_, section_)) {
    crcs_[section_] = crc32c(crcs_[section_], from);
  }
  missing_ -= piece.size();
  if (missing_ > 0) {
    return;
  }
  if (cipher_ && sizes_[section_] % kCipherBlockBytes != 0) {
    stage_ = Stage::padding;
  } else {
    seek_section(section_ + 1);
  }
}

inline void FrameReader::copy_section(Bytes& input) {
  if (input.empty()) {
    return;
  }
  const MutableBytes piece = next_piece(input.size());
  const Bytes from = std::exchange(input, input.subspan(piece.size())).first(piece.size());
  if (!cipher_) {
    std::memcpy(piece.data(), from.data(), from.size());
  }
  copied_bytes_ += from.size();
  absorb(from, piece);
}

BufferList FrameReader::missing_part() const {
  return sections_[section_]->slice(sizes_[section_] - missing_, missing_);
}

void FrameReader::placed(size_t size) {
  MSGR_ASSERT(size <= missing_bytes());
  while (size > 0) {
    const MutableBytes piece = next_piece(size);
    size -= piece.size();
    absorb(piece, piece);
  }
}

inline FrameReader::Event FrameReader::read_epilogue(Bytes& input) {
  if (preamble_.segment_count == 1) {
    return end_frame(kStatusComplete);
  }
  const std::byte* bytes =
      gather(input, cipher_ ? kCipherBlockBytes + FrameCipher::kTagBytes : sizeof(CrcEpilogue));
  if (bytes == nullptr) {
    return Event::need_more;
  }
  if (cipher_) {
    std::array<std::byte, kCipherBlockBytes> plain{};
    cipher_->transform({bytes, plain.size()}, plain.data());
    return cipher_->check_tag(bytes + plain.size()) ? end_frame(static_cast<uint8_t>(plain[0]))
                                                    : fail(Errc::corrupt, kForgedFrame);
  }
  const auto epilogue = load<CrcEpilogue>(bytes);
  if ((epilogue.status & kStatusMask) == kStatusComplete) {
    for (size_t i = 0; i + 1 < preamble_.segment_count; ++i) {
      if (epilogue.crcs[i] != crcs_[i] && covers_section(checksums_, i)) {
        constexpr std::array<const char*, kSections> kReasons = {
            "a message's front failed its checksum", "a message's middle failed its checksum",
            "a message's data failed its checksum"};
        return fail(Errc::corrupt, kReasons[i]);
      }
    }
  }
  return end_frame(epilogue.status);
}

inline FrameReader::Event FrameReader::end_frame(uint8_t status) {
  stage_ = Stage::preamble;
  switch (status & kStatusMask) {
    case kStatusComplete:
      return Event::sections;
    case kStatusAborted:
      return Event::aborted;
    default:
      return fail(Errc::corrupt, "a frame ends with an unknown status");
  }
}

/// The next `size` bytes in one piece, or null until all of them have come.
inline const std::byte* FrameReader::gather(Bytes& input, size_t size) {
  if (partial_.empty() && input.size() >= size) {
    return std::exchange(input, input.subspan(size)).data();
  }
  return gather_split(input, size);
}

const std::byte* FrameReader::gather_split(Bytes& input, size_t size) {
  // Enough for any fixed part of a message, so those never allocate again.
  constexpr size_t kKeptBytes = 96;
  if (std::exchange(partial_complete_, false)) {
    partial_.clear();
    if (partial_.capacity() > kKeptBytes) {
      partial_ = std::vector<std::byte>();
    }
    if (input.size() >= size) {
      return std::exchange(input, input.subspan(size)).data();
    }
  }
  if (input.empty()) {
    return nullptr;
  }
  const size_t part = std::min(input.size(), size - partial_.size());
  partial_.reserve(std::max(size, kKeptBytes));
  partial_.insert(partial_.end(), input.data(), input.data() + part);
  input = input.subspan(part);
  partial_complete_ = partial_.size() == size;
  return partial_complete_ ? partial_.data() : nullptr;
}

void FrameReader::abandon() {
  stage_ = Stage::failed;
  payload_ = {};
  partial_ = std::vector<std::byte>();
  plain_ = std::vector<std::byte>();
}

FrameReader::Event FrameReader::fail(Errc code, std::string_view message) {
  error_ = {code, std::string(message)};
  stage_ = Stage::failed;
  return Event::error;
}

}  // namespace msgr::protocol
