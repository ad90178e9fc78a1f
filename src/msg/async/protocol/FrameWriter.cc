#include "msg/async/protocol/FrameWriter.h"

#include <algorithm>

#include "msg/async/protocol/Crc32c.h"
#include "msg/internal/BufferAccess.h"
#include "msg/os/Assert.h"

namespace msgr::protocol {
namespace {

constexpr size_t kChunkBytes = size_t{16} << 10U;
/// Up to here, a copy is cheaper than another entry in a gather list.
constexpr size_t kCopyBytes = 1024;

}  // namespace

void FrameWriter::write_banner(const Banner& banner) {
  const uint16_t length = sizeof banner;
  for (const Bytes part : {as_bytes(kBannerMagic), bytes_of(length), bytes_of(banner)}) {
    std::memcpy(reserve(part.size()), part.data(), part.size());
  }
}

void FrameWriter::write_control(Tag tag, Bytes payload) { write_start(tag, payload, {}); }

uint64_t FrameWriter::write_frame(Tag tag, Bytes head, const Sections& sections) {
  SectionSizes sizes{};
  size_t total = 0;
  for (size_t i = 0; i < kSections; ++i) {
    sizes[i] = static_cast<uint32_t>(sections[i]->size());
    total += sizes[i];
  }
  write_start(tag, head, sizes);
  if (total == 0) {
    return total_bytes_;
  }
  crcs_.fill(kSegmentCrcSeed);
  if (cipher_) {
    cipher_->begin_block(last_block_bytes(sizes));
  }
  const size_t bytes_to_work_on = cipher_ || data_crc_ ? total : total - sizes[kDataSection];
  if (bytes_to_work_on > slice_bytes()) {
    unfinished_ = std::make_unique<Unfinished>();
    unfinished_->rest = {*sections[0], *sections[1], *sections[2]};
    const uint64_t end = total_bytes_ + bytes_after_start();
    continue_frame();
    return end;
  }
  for (size_t i = 0; i < kSections; ++i) {
    if (sizes[i] > 0) {
      for (const Buffer& buffer : sections[i]->buffers()) {
        write_piece(i, buffer);
      }
      end_section(i);
    }
  }
  write_epilogue();
  return total_bytes_;
}

void FrameWriter::continue_frame() {
  size_t room = slice_bytes();
  for (size_t& section = unfinished_->section; section < kSections; ++section) {
    BufferList& rest = unfinished_->rest[section];
    while (!rest.empty()) {
      if (room == 0) {
        return;
      }
      const size_t size = std::min(room, rest.buffers().front().size());
      write_piece(section, rest.buffers().front().slice(0, size));
      rest.drop_front(size);
      room -= size;
    }
    end_section(section);
  }
  unfinished_.reset();
  write_epilogue();
}

void FrameWriter::update_preamble(Tag tag, size_t first_bytes, const SectionSizes& sizes) {
  constexpr uint16_t kAlignment = 8;
  sizes_ = sizes;
  preamble_ = {};
  preamble_.tag = tag;
  preamble_.segment_count = sizes[2] > 0 ? 4 : sizes[1] > 0 ? 3 : sizes[0] > 0 ? 2 : 1;
  preamble_.segments[0] = {static_cast<uint32_t>(first_bytes), kAlignment};
  for (size_t i = 0; i + 1 < preamble_.segment_count; ++i) {
    preamble_.segments[i + 1] = {sizes[i], i == kDataSection ? uint16_t{kPageBytes} : kAlignment};
  }
  preamble_.crc = crc32c(kPreambleCrcSeed, bytes_of(preamble_).first(kPreambleCheckedBytes));
}

/// The preamble and the first segment.
inline void FrameWriter::write_start(Tag tag, Bytes first, const SectionSizes& sizes) {
  MSGR_ASSERT(!in_frame());
  // One by one, as comparing the arrays calls memcmp().
  if (tag != preamble_.tag || first.size() != preamble_.segments[0].length ||
      sizes[0] != sizes_[0] || sizes[1] != sizes_[1] || sizes[2] != sizes_[2]) {
    update_preamble(tag, first.size(), sizes);
  }
  if (cipher_) {
    write_secure_start(first);
    return;
  }
  std::byte* out =
      reserve(sizeof preamble_ + (first.empty() ? 0 : first.size() + sizeof(uint32_t)));
  std::memcpy(out, &preamble_, sizeof preamble_);
  if (!first.empty()) {
    const uint32_t crc = crc32c(kSegmentCrcSeed, first);
    std::memcpy(out + sizeof preamble_, first.data(), first.size());
    std::memcpy(out + sizeof preamble_ + first.size(), &crc, sizeof crc);
  }
}

void FrameWriter::write_secure_start(Bytes first) {
  const auto write_block = [this](Bytes prefix, Bytes body, size_t size) {
    std::byte* out = reserve(size + FrameCipher::kTagBytes);
    std::fill(std::ranges::copy(body, std::ranges::copy(prefix, out).out).out, out + size,
              std::byte{0});
    cipher_->begin_block(size);
    cipher_->transform({out, size}, out);
    cipher_->write_tag(out + size);
  };
  const size_t inlined = std::min(first.size(), kInlineBytes);
  write_block(bytes_of(preamble_), first.first(inlined), sizeof preamble_ + kInlineBytes);
  if (first.size() > inlined) {
    write_block({}, first.subspan(inlined), padded(first.size()) - inlined);
  }
}

inline void FrameWriter::write_piece(size_t section, const Buffer& buffer) {
  if (cipher_) {
    cipher_->transform(buffer.bytes(), reserve(buffer.size()));
    copied_bytes_ += buffer.size();
    return;
  }
  if (section != kDataSection || data_crc_) {
    crcs_[section] = crc32c(crcs_[section], buffer.bytes());
  }
  if (buffer.size() <= kCopyBytes) {
    std::memcpy(reserve(buffer.size()), buffer.data(), buffer.size());
    copied_bytes_ += buffer.size();
  } else {
    seal_chunk();
    output_.append(buffer);
    total_bytes_ += buffer.size();
  }
}

inline void FrameWriter::end_section(size_t section) {
  if (cipher_ && sizes_[section] % kCipherBlockBytes != 0) {
    constexpr std::array<std::byte, kCipherBlockBytes> kZeros{};
    const size_t size = padded(sizes_[section]) - sizes_[section];
    cipher_->transform({kZeros.data(), size}, reserve(size));
  }
}

inline void FrameWriter::write_epilogue() {
  if (cipher_) {
    constexpr std::array<std::byte, kCipherBlockBytes> kEpilogue{std::byte{kStatusComplete}};
    std::byte* out = reserve(kEpilogue.size() + FrameCipher::kTagBytes);
    cipher_->transform(kEpilogue, out);
    cipher_->write_tag(out + kEpilogue.size());
    return;
  }
  // A segment beyond the count has a checksum of 0.
  const size_t count = preamble_.segment_count;
  const CrcEpilogue epilogue{
      kStatusComplete, {crcs_[0], count > 2 ? crcs_[1] : 0, count > 3 && data_crc_ ? crcs_[2] : 0}};
  std::memcpy(reserve(sizeof epilogue), &epilogue, sizeof epilogue);
}

size_t FrameWriter::bytes_after_start() const {
  return cipher_ ? last_block_bytes(sizes_) + FrameCipher::kTagBytes
                 : sizeof(CrcEpilogue) + sizes_[0] + sizes_[1] + sizes_[2];
}

inline std::byte* FrameWriter::reserve(size_t size) {
  if (chunk_.size() - chunk_used_ < size) {
    replace_chunk(size);
  }
  total_bytes_ += size;
  return chunk_.data() + std::exchange(chunk_used_, chunk_used_ + size);
}

void FrameWriter::replace_chunk(size_t size) {
  trim();
  if (size > kChunkBytes) {
    chunk_ = allocate_(size);
  } else if (spare_chunk_ != nullptr && !spare_chunk_->empty()) {
    chunk_ = std::move(*spare_chunk_);
  } else {
    chunk_ = Buffer::allocate(kChunkBytes);
  }
}

void FrameWriter::seal_chunk() {
  if (chunk_used_ > chunk_sealed_) {
    output_.append(chunk_.slice(chunk_sealed_, chunk_used_ - chunk_sealed_));
    chunk_sealed_ = chunk_used_;
  }
}

BufferList& FrameWriter::output() {
  seal_chunk();
  return output_;
}

void FrameWriter::trim() {
  seal_chunk();
  if (spare_chunk_ != nullptr && chunk_.size() == kChunkBytes &&
      BufferAccess::is_sole_owner(chunk_)) {
    *spare_chunk_ = std::move(chunk_);
  }
  chunk_ = {};
  chunk_used_ = chunk_sealed_ = 0;
}

}  // namespace msgr::protocol
