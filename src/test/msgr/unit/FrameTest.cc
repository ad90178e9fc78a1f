#include <gtest/gtest.h>

#include <random>

#include "msg/async/protocol/ControlFrames.h"
#include "msg/async/protocol/Crc32c.h"
#include "msg/async/protocol/FrameReader.h"
#include "test/msgr/support/Pattern.h"
#include "test/msgr/unit/Hex.h"

namespace msgr::protocol {
namespace {

using test::from_hex;
using test::pattern;

// Captured from Ceph 16.2.15.
constexpr std::string_view kCephBanner = "636570682076320a 1000 0100000000000000 0000000000000000";
constexpr std::string_view kCephHello =
    "01 01 24000000 0800 000000000000 000000000000 000000000000 0000 3fbd6b06"
    "01 010101 1c000000 02000000 00000000 10000000 0200 9e08 7f000001 0000000000000000 9c1d3d9d";
constexpr std::string_view kCephPing =
    "11 01 29000000 0800 000000000000 000000000000 000000000000 0000 af9604f0"
    "0200000000000000 0000000000000000 0200 7f00 0100 00000000 0000 0000000000000000 03 0100 0000"
    "3511bd45";
constexpr std::string_view kCephPong =
    "11 02 29000000 0800 0c000000 0800 000000000000 000000000000 0000 851b5ef9"
    "0100000000000000 0000000000000000 0200 7f00 0100 00000000 0000 0200000000000000 03 0100 0000"
    "1e39cfeb 08000000 7b226869223a317d 0e 99c21694 00000000 00000000";
constexpr std::string_view kCephKey = "816b9266cb1bf59be316e86d1225c198";
constexpr std::string_view kCephNonce = "1b3d16b4853ae814d8202330";
constexpr std::string_view kCephSecureSignature =
    "4843f3329c9e1c01ece25b50832ae43752bb0908c85b4bc0503ea538ab9202364cb003b8a68c1798f81456829e9558"
    "cc"
    "7aefc3325a6b5cc9b933b41a59bbad2e53dbf082196f32c4239f0d23c6c123162736908e1feca6b4fa16f5821f3c67"
    "e8";
constexpr std::string_view kCephSignature =
    "50935af4763f83df11566564ab3252104ad4916787b559cd3a6d5646ca60770d";

struct Frame {
  Tag tag{};
  std::string first{};
  std::array<BufferList, kSections> sections{};

  Sections pointers() const { return {sections.data(), &sections[1], &sections[2]}; }
  bool operator==(const Frame&) const = default;
};

std::unique_ptr<FrameCipher> cipher_for(FrameCipher::Direction direction) {
  return *FrameCipher::create(direction, as_bytes(from_hex(kCephKey)),
                              as_bytes(from_hex(kCephNonce)));
}

std::string wire_of(const std::vector<Frame>& frames, bool secure = false) {
  FrameWriter writer;
  if (secure) {
    writer.secure(cipher_for(FrameCipher::Direction::encrypt));
  }
  for (const Frame& frame : frames) {
    const uint64_t end = writer.write_frame(frame.tag, as_bytes(frame.first), frame.pointers());
    while (writer.in_frame()) {
      writer.continue_frame();
    }
    EXPECT_EQ(writer.output().size(), end);
  }
  return writer.output().to_string();
}

/// Drives a FrameReader that has seen the banner, as a connection does.
struct Receiver {
  explicit Receiver(bool secure = false, std::string_view banner = kCephBanner) {
    feed(from_hex(banner));
    if (secure) {
      reader.secure(cipher_for(FrameCipher::Direction::decrypt));
    }
  }

  Receiver& feed(std::string_view text) {
    const Buffer short_lived = Buffer::copy_of(text);
    for (Bytes input = short_lived.bytes(); handle(reader.read(input));) {
    }
    return *this;
  }

  /// As a socket that reads straight into the section does.
  size_t place(std::string_view text) {
    const BufferList destination = reader.missing_part();
    const MutableBytes piece = destination.buffers()[0].bytes();
    const size_t size = std::min(piece.size(), text.size());
    std::memcpy(piece.data(), text.data(), size);
    reader.placed(size);
    feed({});
    return size;
  }

  bool handle(FrameReader::Event event) {
    using enum FrameReader::Event;
    if (event == control || event == head) {
      current = {reader.tag(), std::string(as_text(reader.payload()))};
    }
    if (event == head) {
      for (size_t i = 0; i < kSections; ++i) {
        const size_t size = reader.section_sizes()[i];
        current.sections[i] = Buffer::allocate(size / 3);
        current.sections[i].append(Buffer::allocate(size - size / 3));
      }
      reader.receive_sections(current.pointers());
    } else if (event == control || event == sections) {
      frames.push_back(current);
    }
    return event != need_more && event != error;
  }

  FrameReader reader{1024};
  Frame current;
  std::vector<Frame> frames;
};

Frame message_frame(size_t front, size_t middle, size_t data) {
  return {Tag::message,
          std::string(pattern(sizeof(MessageHead), data).text()),
          {pattern(front, 1), pattern(middle, 2), pattern(data, 3)}};
}

std::vector<Frame> every_shape() {
  return {{Tag::wait},
          {Tag::ack, "12345678"},
          {Tag::auth_request, std::string(48, 'a')},
          {Tag::auth_request, std::string(49, 'b')},
          message_frame(0, 0, 0),
          message_frame(5, 0, 0),
          message_frame(5, 0, 0),
          message_frame(0, 16, 0),
          message_frame(0, 0, 17),
          message_frame(3, 32, 20)};
}

/// The wire form of one frame, with its preamble changed and given a checksum to match.
std::string with_preamble(const Frame& frame, void (*change)(Preamble&)) {
  std::string wire = wire_of({frame});
  auto preamble = load<Preamble>(as_bytes(wire).data());
  change(preamble);
  preamble.crc = crc32c(kPreambleCrcSeed, bytes_of(preamble).first(kPreambleCheckedBytes));
  return wire.replace(0, sizeof preamble, as_text(bytes_of(preamble)));
}

TEST(Crc32c, HasNoFinalInversionAndContinuesFromAnySplit) {
  const Bytes digits = as_bytes("123456789");
  EXPECT_EQ(crc32c(kPreambleCrcSeed, digits), 0x58E3FA20U);
  for (size_t at = 0; at <= digits.size(); ++at) {
    EXPECT_EQ(crc32c(crc32c(kSegmentCrcSeed, digits.first(at)), digits.subspan(at)), 0x1CF96D7CU);
  }
}

TEST(CephFrames, TheBannerAndHelloAreWrittenAsCephWritesThem) {
  FrameWriter writer;
  writer.write_banner({.supported = kRevision1});
  write(writer, HelloFrame{EntityType::mon, *Address::parse("127.0.0.1:40456")});
  EXPECT_EQ(writer.output().to_string(), from_hex(kCephBanner) + from_hex(kCephHello));
}

TEST(CephFrames, MessagesAreReadAndWrittenBackIdentically) {
  const std::string wire = from_hex(kCephPing) + from_hex(kCephPong);
  const std::vector<Frame> frames = Receiver().feed(wire).frames;
  ASSERT_EQ(frames.size(), 2U);
  const auto head = load<MessageHead>(as_bytes(frames[1].first).data());
  EXPECT_EQ((std::vector<uint64_t>{head.seq, head.type, head.priority, head.version, head.ack_seq,
                                   head.flags, head.compat_version}),
            (std::vector<uint64_t>{1, 2, 127, 1, 2, 3, 1}));
  EXPECT_TRUE(frames[1].sections[0].to_string().ends_with("{\"hi\":1}"));
  EXPECT_EQ(wire_of(frames), wire);
}

TEST(CephFrames, ASecureFrameIsReadAndWrittenBackIdentically) {
  const std::vector<Frame> signature = {{Tag::auth_signature, from_hex(kCephSignature)}};
  EXPECT_TRUE(Receiver(true).feed(from_hex(kCephSecureSignature)).frames == signature);
  EXPECT_EQ(wire_of(signature, true), from_hex(kCephSecureSignature));
}

TEST(FrameReader, ConsumesALongerBannerWholeAndNamesWhatElseItMet) {
  Receiver longer(false, "636570682076320a 1200 0300000000000000 0100000000000000 ffff");
  EXPECT_EQ(longer.reader.banner().supported, 3U);
  EXPECT_EQ(longer.reader.banner().required, 1U);
  EXPECT_EQ(longer.feed(from_hex(kCephHello)).frames.size(), 1U);

  const auto error_for = [](std::string_view text) {
    return Receiver(false, "").feed(text).reader.error();
  };
  EXPECT_NE(error_for("ceph v027").message().find("msgr1"), std::string::npos);
  EXPECT_EQ(error_for("msgrUNIX....").code(), Errc::stack_mismatch);
  EXPECT_TRUE(error_for("msgrUNIX....").message().starts_with("the peer speaks UNIX"));
  EXPECT_EQ(error_for("HTTP/1.1 400").code(), Errc::wrong_peer);
  EXPECT_EQ(error_for(from_hex("636570682076320a 0f00")).code(), Errc::protocol_error);
}

TEST(FrameReader, ReadsEveryShapeSplitAtEveryOffset) {
  const std::vector<Frame> frames = every_shape();
  for (const bool secure : {false, true}) {
    const std::string wire = wire_of(frames, secure);
    Receiver bytewise(secure);
    for (size_t at = 0; at < wire.size(); ++at) {
      ASSERT_TRUE(Receiver(secure).feed(wire.substr(0, at)).feed(wire.substr(at)).frames == frames)
          << at;
      bytewise.feed(wire.substr(at, 1));
    }
    EXPECT_TRUE(bytewise.frames == frames);
  }
}

TEST(FrameReader, ReadsRandomFramesThatArePartlyPlaced) {
  std::mt19937 random(8);
  const auto some_size = [&] { return random() % 3 == 0 ? 0 : random() % (1U << random() % 21); };
  for (const bool secure : {false, true}) {
    std::vector<Frame> frames = {message_frame(FrameWriter::kSliceBytes, 0, 1)};
    for (int i = 0; i < 40; ++i) {
      frames.push_back({message_frame(some_size(), some_size(), some_size())});
    }
    const std::string wire = wire_of(frames, secure);
    Receiver receiver(secure);
    for (std::string_view rest = wire; !rest.empty();) {
      const std::string_view part = rest.substr(0, 1 + some_size());
      const bool placing = receiver.reader.missing_bytes() > 0 && random() % 2 == 0;
      rest.remove_prefix(placing ? receiver.place(part) : (receiver.feed(part), part.size()));
    }
    EXPECT_TRUE(receiver.frames == frames) << receiver.reader.error().message();
  }
}

TEST(FrameReader, AFlippedBitAtAnyOffsetNeverYieldsAWrongFrame) {
  const std::vector<Frame> frames = every_shape();
  for (const bool secure : {false, true}) {
    const std::string wire = wire_of(frames, secure);
    size_t harmless = 0;
    for (size_t at = 0; at < wire.size(); ++at) {
      std::string damaged = wire;
      damaged[at] = static_cast<char>(damaged[at] ^ (1 << at % 4));
      Receiver receiver(secure);
      const std::vector<Frame>& read = receiver.feed(damaged).frames;
      ASSERT_TRUE(std::equal(read.begin(), read.end(), frames.begin())) << at;
      ASSERT_EQ(receiver.reader.error().code(), read == frames ? Errc::ok : Errc::corrupt) << at;
      harmless += read == frames ? 1 : 0;
    }
    EXPECT_EQ(harmless, secure ? 0 : 5 * sizeof(uint32_t)) << "the epilogues' unused slots";
  }
}

/// What the reader's short way makes of `wire`, if anything.
std::optional<Frame> peek_at(std::string_view wire, const FrameReader& reader = Receiver().reader) {
  const Buffer exact = Buffer::copy_of(wire);
  WholeMessage whole;
  if (!reader.peek_whole_message(exact.bytes(), 1000, whole)) {
    return std::nullopt;
  }
  Frame frame{Tag::message, std::string(as_text(bytes_of(whole.head())))};
  BufferList rest = Buffer::copy_of(whole.sections());
  for (size_t i = 0; i < kSections; ++i) {
    frame.sections[i] = rest.take_front(whole.sizes()[i]);
  }
  EXPECT_EQ(whole.frame_bytes(), wire.size());
  return frame;
}

TEST(WholeMessage, IsAcceptedExactlyWhenTheStagesAcceptIt) {
  for (const Frame& frame : every_shape()) {
    const std::string wire = wire_of({frame});
    EXPECT_TRUE(peek_at(wire) == (frame.tag == Tag::message ? std::optional(frame) : std::nullopt));
    for (size_t at = 0; at < wire.size() && frame.tag == Tag::message; ++at) {
      ASSERT_FALSE(peek_at(wire.substr(0, at))) << at;
      std::string damaged = wire;
      damaged[at] = static_cast<char>(damaged[at] ^ (1 << at % 8));
      ASSERT_EQ(peek_at(damaged).has_value(), Receiver().feed(damaged).frames.size() == 1) << at;
    }
  }
}

TEST(WholeMessage, LeavesOddAndLargeFramesToTheStages) {
  const Frame message = message_frame(1, 1, 1);
  EXPECT_TRUE(peek_at(with_preamble(message, [](Preamble&) {})));
  for (const auto change : std::initializer_list<void (*)(Preamble&)>{
           [](Preamble& preamble) { preamble.segment_count = 3; },
           [](Preamble& preamble) { preamble.segment_count = 5; },
           [](Preamble& preamble) { preamble.segments[0].length = 42; },
           [](Preamble& preamble) { preamble.segments[1].length = UINT32_MAX; },
           [](Preamble& preamble) { preamble.flags = 1; },
           [](Preamble& preamble) { preamble.tag = Tag::remote_access; },
       }) {
    EXPECT_FALSE(peek_at(with_preamble(message, change)));
  }
  EXPECT_FALSE(peek_at(wire_of({message_frame(500, 0, 500)})));
}

TEST(WholeMessage, IsNeverSeenInsideAnotherFrameOrInSecureMode) {
  const std::string wire = wire_of({message_frame(5, 0, 9)});
  for (size_t at = 1; at < wire.size(); ++at) {
    Receiver receiver;
    ASSERT_FALSE(peek_at(wire, receiver.feed(wire.substr(0, at)).reader)) << at;
    ASSERT_TRUE(peek_at(wire, receiver.feed(wire.substr(at)).reader)) << at;
  }
  EXPECT_FALSE(peek_at(wire, Receiver(true).reader));
}

TEST(FrameWriter, PacksAMessageIntoTheSameBytesAsItsStagesWrite) {
  for (const bool data_crc : {true, false}) {
    FrameWriter packing;
    FrameWriter staged;
    if (!data_crc) {
      packing.set_checksums(Checksums::all_but_data);
      staged.set_checksums(Checksums::all_but_data);
    }
    for (Frame& frame : every_shape()) {
      for (int pieces = 1; pieces <= 2 && frame.tag == Tag::message; ++pieces) {
        EXPECT_EQ(
            packing.write_packed(load<MessageHead>(as_bytes(frame.first).data()), frame.pointers()),
            staged.write_frame(frame.tag, as_bytes(frame.first), frame.pointers()));
        frame.sections[kDataSection].append("a further piece");
      }
    }
    EXPECT_TRUE(packing.output() == staged.output());
    EXPECT_EQ(packing.take_copied_bytes(), staged.take_copied_bytes());
  }
}

TEST(FrameReader, SkipsAnAbortedFrameWhateverItsChecksums) {
  std::string aborted = wire_of({message_frame(5, 0, 9)});
  aborted[aborted.size() - sizeof(CrcEpilogue)] = '\xf1';
  aborted[aborted.size() - sizeof(CrcEpilogue) - 1] ^= 1;
  const std::vector<Frame> next = {message_frame(5, 0, 9)};
  EXPECT_TRUE(Receiver().feed(aborted + wire_of(next)).frames == next);
}

TEST(FrameReader, RejectsAnImpossiblePreambleBeforeItsBody) {
  const auto code_for = [](const Frame& frame, void (*change)(Preamble&)) {
    const std::string preamble = with_preamble(frame, change).substr(0, sizeof(Preamble));
    return Receiver().feed(preamble).reader.error().code();
  };
  const Frame message = message_frame(1, 1, 1);
  EXPECT_EQ(code_for(message, [](Preamble&) {}), Errc::ok);
  for (const auto change : std::initializer_list<void (*)(Preamble&)>{
           [](Preamble& preamble) { preamble.segment_count = 0; },
           [](Preamble& preamble) { preamble.segment_count = 5; },
           [](Preamble& preamble) { preamble.segments[3].length = 0; },
           [](Preamble& preamble) { preamble.segments[0].length = 49; },
           [](Preamble& preamble) { preamble.flags = 1; },
           [](Preamble& preamble) { preamble.tag = Tag::ack; },
       }) {
    EXPECT_EQ(code_for(message, change), Errc::protocol_error);
  }
  EXPECT_EQ(code_for({Tag::hello}, [](Preamble& preamble) { preamble.segments[0].length = 1025; }),
            Errc::too_large);
}

}  // namespace
}  // namespace msgr::protocol
