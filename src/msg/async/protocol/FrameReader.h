#pragma once

#include <memory>
#include <vector>

#include "msg/Error.h"
#include "msg/async/protocol/FrameCipher.h"
#include "msg/async/protocol/FrameLayout.h"
#include "msg/async/protocol/WholeMessage.h"

namespace msgr::protocol {

/// Turns the bytes of a socket, split anywhere, into the banner and then verified frames. It
/// allocates no more than one control frame; the caller supplies the memory for sections.
class FrameReader {
 public:
  enum class Event {
    need_more,  ///< The input is used up.
    banner,     ///< See banner().
    control,    ///< A whole frame. See tag() and payload().
    head,       ///< See tag(), payload() and section_sizes(). Repeats until receive_sections().
    sections,   ///< The sections are filled and verified.
    aborted,    ///< The sender gave the frame up; discard its sections.
    error,      ///< See error(). Repeats for ever.
  };

  explicit FrameReader(size_t max_control_bytes) : max_control_bytes_(max_control_bytes) {}

  /// Consumes `input` up to the next event, and no further.
  Event read(Bytes& input);

  /// Whether the next frame is a WholeMessage. If so, the caller may skip it in `input`, or else
  /// read() it like any other.
  [[gnu::always_inline]] bool peek_whole_message(Bytes input, size_t limit_bytes,
                                                 WholeMessage& message) const {
    return stage_ == Stage::preamble && !cipher_ && (partial_.empty() || partial_complete_) &&
           message.verify(input, limit_bytes, checksums_);
  }

  /// After Event::head. The lists have the announced sizes, and must stay until the frame ends.
  void receive_sections(const Sections& sections);

  /// The unfilled rest of the current section. The socket may write there directly.
  size_t missing_bytes() const { return stage_ == Stage::section ? missing_ : 0; }
  BufferList missing_part() const;
  /// The next `size` bytes of missing_part() have been placed.
  void placed(size_t size);

  // These take effect with the next frame.
  void secure(std::unique_ptr<FrameCipher> cipher) { cipher_ = std::move(cipher); }
  void set_checksums(Checksums checksums) { checksums_ = checksums; }

  const Banner& banner() const { return banner_; }
  Tag tag() const { return preamble_.tag; }
  /// The first segment. A control frame's is valid until the next read(), and while `input` is.
  Bytes payload() const { return payload_; }
  const SectionSizes& section_sizes() const { return sizes_; }
  /// After Event::head: how many bytes of the input come before that section.
  size_t bytes_before(size_t section) const {
    return bytes_before_section(sizes_, section, cipher_ != nullptr);
  }
  const Error& error() const { return error_; }
  /// The section bytes copied since the last call.
  size_t take_copied_bytes() { return std::exchange(copied_bytes_, 0); }
  /// Frees what it has gathered, payload() included. Every later read() is an error.
  void abandon();

 private:
  enum class Stage {
    magic,
    banner_length,
    features,
    preamble,
    first_segment,
    head,
    section,
    padding,
    epilogue,
    failed
  };

  // Each returns need_more also when it has only moved on to another stage.
  Event step(Bytes& input);
  Event read_banner(Bytes& input);
  Event read_preamble(Bytes& input);
  Event check_preamble();
  Event read_first_segment(Bytes& input);
  Event read_secure_first_segment(Bytes& input);
  Event announce(Bytes payload);
  Event read_epilogue(Bytes& input);
  Event end_frame(uint8_t status);

  void copy_section(Bytes& input);
  MutableBytes next_piece(size_t at_most);
  void absorb(Bytes from, MutableBytes piece);
  void seek_section(size_t section);

  const std::byte* gather(Bytes& input, size_t size);
  const std::byte* gather_split(Bytes& input, size_t size);
  [[gnu::cold]] Event fail(Errc code, std::string_view message);

  const size_t max_control_bytes_;
  std::unique_ptr<FrameCipher> cipher_;
  Checksums checksums_ = Checksums::all;

  Stage stage_ = Stage::magic;
  std::vector<std::byte> partial_;  // A fixed-size part that came split.
  bool partial_complete_ = false;
  std::vector<std::byte> plain_;  // A long first segment, decrypted.

  Banner banner_;
  size_t banner_bytes_ = 0;
  Preamble preamble_{};
  std::array<std::byte, kInlineBytes> head_{};
  Bytes payload_;

  SectionSizes sizes_{};
  Sections sections_{};
  std::array<uint32_t, kSections> crcs_{};
  size_t section_ = 0;
  size_t missing_ = 0;
  const Buffer* next_buffer_ = nullptr;
  MutableBytes buffer_rest_;

  size_t copied_bytes_ = 0;
  Error error_;
};

}  // namespace msgr::protocol
