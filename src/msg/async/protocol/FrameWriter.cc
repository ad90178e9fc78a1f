#include "msg/async/protocol/FrameWriter.h"

#include <algorithm>

#include "msg/async/protocol/Crc32c.h"
#include "msg/internal/BufferAccess.h"
#include "msg/os/Assert.h"

namespace msgr::protocol {
namespace {

constexpr size_t kChunkBytes = size_t{16} << 10U;

}  // namespace

void FrameWriter::write_banner(const Banner& banner) {
  const uint16_t length = sizeof banner;
  for (const Bytes part : {as_bytes(kBannerMagic), bytes_of(length), bytes_of(banner)}) {
    std::memcpy(reserve(part.size()), part.data(), part.size());
  }
}

void FrameWriter::write_control(Tag tag, Bytes payload) { write_start(tag, payload, {}); }

uint64_t FrameWriter::write_frame(Tag tag, Bytes head, const Sections& sections) {
  const SectionSizes sizes = sizes_of(sections);
  const size_t total = size_t{sizes[0]} + sizes[1] + sizes[2];
  write_start(tag, head, sizes);
  if (total == 0) {
    return total_bytes_;
  }
  crcs_.fill(kSegmentCrcSeed);
  if (cipher_) {
    cipher_->begin_block(last_block_bytes(sizes));
  }
  const size_t bytes_to_work_on =
      cipher_ || checksums_ == Checksums::all ? total : total - sizes[kDataSection];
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

/// The preamble and the first segment.
inline void FrameWriter::write_start(Tag tag, Bytes first, const SectionSizes& sizes) {
  MSGR_ASSERT(!in_frame());
  sizes_ = sizes;
  std::array<std::byte, sizeof(Preamble)> preamble;
  store_preamble(preamble.data(), tag, first.size(), sizes);
  if (cipher_) {
    write_secure_start(preamble, first);
    return;
  }
  store(reserve(sizeof preamble), preamble);
  if (!first.empty()) {
    std::byte* out = reserve(first.size() + sizeof(uint32_t));
    std::memcpy(out, first.data(), first.size());
    store(out + first.size(), crc32c(kSegmentCrcSeed, first));
  }
}

void FrameWriter::write_secure_start(Bytes preamble, Bytes first) {
  const auto write_block = [this](Bytes prefix, Bytes body, size_t size) {
    std::byte* out = reserve(size + FrameCipher::kTagBytes);
    std::byte* after_prefix = std::copy_n(prefix.data(), prefix.size(), out);
    std::fill(std::copy_n(body.data(), body.size(), after_prefix), out + size, std::byte{0});
    cipher_->begin_block(size);
    cipher_->transform({out, size}, out);
    cipher_->write_tag(out + size);
  };
  const size_t inlined = std::min(first.size(), kInlineBytes);
  write_block(preamble, first.first(inlined), preamble.size() + kInlineBytes);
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
  if (covers_section(checksums_, section)) {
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
  store(reserve(sizeof(CrcEpilogue)), make_epilogue(sizes_, crcs_, checksums_ == Checksums::all));
}

size_t FrameWriter::bytes_after_start() const {
  return cipher_ ? last_block_bytes(sizes_) + FrameCipher::kTagBytes
                 : sizeof(CrcEpilogue) + sizes_[0] + sizes_[1] + sizes_[2];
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
