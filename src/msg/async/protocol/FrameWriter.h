#pragma once

#include <memory>

#include "msg/async/protocol/FrameCipher.h"
#include "msg/async/protocol/FrameEncoding.h"
#include "msg/os/Assert.h"

namespace msgr::protocol {

/// Turns frames into the bytes for a socket. Framing and small sections are packed into shared
/// chunks, and large sections go by reference, so a batch is a few long pieces.
class FrameWriter {
 public:
  /// A large frame is checksummed or encrypted in slices, so that each is sent while it is still
  /// in the cache and the receiver works on one while we work on the next. Either size takes some
  /// 300 µs to prepare and send: more would hold up other connections, and less slows this one.
  static constexpr size_t kSliceBytes = size_t{1} << 20U;
  static constexpr size_t kSecureSliceBytes = size_t{256} << 10U;

  /// `allocate` supplies the memory for large ciphertext. The writers of one thread may share
  /// `spare_chunk`.
  explicit FrameWriter(Callback<Buffer(size_t)> allocate = Buffer::allocate,
                       Buffer* spare_chunk = nullptr)
      : allocate_(std::move(allocate)), spare_chunk_(spare_chunk) {}

  // No frame may be written while in_frame().
  void write_banner(const Banner& banner);
  void write_control(Tag tag, Bytes payload);
  /// Returns the value that total_bytes() has when the frame is complete.
  uint64_t write_frame(Tag tag, Bytes head, const Sections& sections);
  /// The same in one step, for a message whose sections can_pack() accepts.
  uint64_t write_packed(const MessageHead& head, const Sections& sections) {
    MSGR_ASSERT(!in_frame());
    const size_t total = sections[0]->size() + sections[1]->size() + sections[2]->size();
    copied_bytes_ += total;
    std::byte* out = reserve(message_frame_bytes(total));
    if (checksums_ == Checksums::none) {
      store_message<false>(out, head, sections, false);
    } else {
      store_message<true>(out, head, sections, checksums_ == Checksums::all);
    }
    return total_bytes_;
  }
  bool can_pack(size_t section_bytes) const { return section_bytes <= kCopyBytes && !cipher_; }

  /// Where a large section of the latest frame begins, counted as total_bytes() is. `frame_end` is
  /// what write_frame() returned.
  uint64_t section_offset(uint64_t frame_end, size_t section) const {
    return frame_end - bytes_after_start() +
           bytes_before_section(sizes_, section, cipher_ != nullptr);
  }

  /// A large frame has begun; continue_frame() produces its next slice.
  bool in_frame() const { return unfinished_ != nullptr; }
  void continue_frame();

  /// The bytes to send. The caller removes what the socket takes.
  BufferList& output();
  size_t pending_bytes() const { return output_.size() + chunk_used_ - chunk_sealed_; }
  /// The number of bytes produced since the writer was made.
  uint64_t total_bytes() const { return total_bytes_; }
  /// Lets go of the current chunk, so that an idle connection holds none.
  void trim();

  // These take effect with the next frame.
  void secure(std::unique_ptr<FrameCipher> cipher) { cipher_ = std::move(cipher); }
  void set_checksums(Checksums checksums) { checksums_ = checksums; }

  /// Encryption failed, and output() must not be sent.
  bool failed() const { return cipher_ && cipher_->failed(); }
  /// The section bytes copied since the last call.
  size_t take_copied_bytes() { return std::exchange(copied_bytes_, 0); }

 private:
  /// Up to here, a copy is cheaper than another entry in a gather list.
  static constexpr size_t kCopyBytes = 1024;

  struct Unfinished {
    std::array<BufferList, kSections> rest;
    size_t section = 0;
  };

  void write_start(Tag tag, Bytes first, const SectionSizes& sizes);
  void write_secure_start(Bytes preamble, Bytes first);
  void write_piece(size_t section, const Buffer& buffer);
  void end_section(size_t section);
  void write_epilogue();
  size_t bytes_after_start() const;
  size_t slice_bytes() const { return cipher_ ? kSecureSliceBytes : kSliceBytes; }

  std::byte* reserve(size_t size) {
    if (chunk_.size() - chunk_used_ < size) {
      replace_chunk(size);
    }
    total_bytes_ += size;
    return chunk_.data() + std::exchange(chunk_used_, chunk_used_ + size);
  }
  void replace_chunk(size_t size);
  void seal_chunk();

  Callback<Buffer(size_t)> allocate_;
  Buffer* spare_chunk_;
  std::unique_ptr<FrameCipher> cipher_;
  Checksums checksums_ = Checksums::all;

  BufferList output_;
  Buffer chunk_;
  size_t chunk_used_ = 0;
  size_t chunk_sealed_ = 0;  // The bytes before this offset are in output_, or have been sent.
  uint64_t total_bytes_ = 0;
  size_t copied_bytes_ = 0;

  // Of the latest frame.
  SectionSizes sizes_{};
  std::array<uint32_t, kSections> crcs_{};
  std::unique_ptr<Unfinished> unfinished_;
};

}  // namespace msgr::protocol
