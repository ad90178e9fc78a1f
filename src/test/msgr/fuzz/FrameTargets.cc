// The framing in both modes, the payloads of control frames, and the other values of a Decoder.

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "msg/async/protocol/ControlFrames.h"
#include "msg/async/protocol/FrameReader.h"
#include "test/msgr/fuzz/Fuzz.h"

namespace msgr::fuzz {
namespace {

using namespace protocol;

constexpr size_t kLongestSection = 8192;

std::unique_ptr<FrameCipher> fixed_cipher(FrameCipher::Direction direction) {
  return *FrameCipher::create(direction, as_bytes("sixteen byte key"), as_bytes("twelve bytes"));
}

std::string banner_bytes() {
  FrameWriter writer;
  writer.write_banner({kRevision1, kRevision1});
  return writer.output().to_string();
}

/// Writes down all that a reader makes of a stream.
class FrameLog {
 public:
  explicit FrameLog(bool secure) : secure_(secure) {}

  /// With `place`, sections are filled as a socket would fill them.
  std::string read(std::string_view stream, size_t step, bool place) {
    for (size_t at = 0; at < stream.size(); at += step) {
      // A copy, so that a view which is kept too long points into freed memory.
      const Buffer chunk = Buffer::copy_of(stream.substr(at, step));
      if (!read_chunk(chunk.bytes(), place)) {
        break;
      }
    }
    return log_;
  }

 private:
  bool read_chunk(Bytes input, bool place) {
    const size_t size = place ? std::min(reader_.missing_bytes(), input.size()) : 0;
    if (size > 0) {
      const BufferList part = reader_.missing_part().slice(0, size);
      for (const Buffer& buffer : part.buffers()) {
        std::memcpy(buffer.data(), input.data(), buffer.size());
        input = input.subspan(buffer.size());
      }
      reader_.placed(size);
    }
    using enum FrameReader::Event;
    const auto next_event = [&] {
      read_whole_messages(input);
      return reader_.read(input);
    };
    for (auto event = next_event(); event != need_more; event = next_event()) {
      log_ += static_cast<char>(event);
      if (event == banner && secure_) {
        reader_.secure(fixed_cipher(FrameCipher::Direction::decrypt));
      } else if (event == control || event == head) {
        log_ += as_text(reader_.payload());
      } else if (event == sections) {
        log_ += sections_[0].to_string() + sections_[1].to_string() + sections_[2].to_string();
      }
      if (event == error || (event == head && !supply_sections())) {
        check_printable(reader_.error());
        log_ += reader_.error().message();
        return false;
      }
    }
    return true;
  }

  /// Logs them as the stages would.
  void read_whole_messages(Bytes& input) {
    for (WholeMessage whole; reader_.peek_whole_message(input, kLongestSection, whole);) {
      log_ += static_cast<char>(FrameReader::Event::head);
      log_ += as_text(bytes_of(whole.head()));
      log_ += static_cast<char>(FrameReader::Event::sections);
      log_ += as_text(whole.sections());
      input = input.subspan(whole.frame_bytes());
    }
  }

  bool supply_sections() {
    for (size_t i = 0; i < kSections; ++i) {
      const size_t size = reader_.section_sizes()[i];
      if (size > kLongestSection) {
        return false;
      }
      sections_[i] = Buffer::allocate(size / 3);
      sections_[i].append(Buffer::allocate(size - size / 3));
    }
    reader_.receive_sections({&sections_[0], &sections_[1], &sections_[2]});
    return true;
  }

  bool secure_;
  FrameReader reader_{1024};
  std::array<BufferList, kSections> sections_;
  std::string log_;
};

/// However the stream is split, it must read the same.
void compare_splits(std::string_view stream, uint8_t choice, bool secure) {
  MSGR_ASSERT(FrameLog(secure).read(stream, stream.size(), false) ==
              FrameLog(secure).read(stream, 1 + choice / 2, choice % 2 == 1));
}

void fuzz_crc_frames(std::string_view input) {
  const uint8_t choice = take_byte(input);
  compare_splits(input, choice, false);
}

std::string sample_frames(bool secure) {
  FrameWriter writer;
  if (secure) {
    writer.secure(fixed_cipher(FrameCipher::Direction::encrypt));
  }
  const BufferList text = Buffer::copy_of("twenty bytes of text");
  writer.write_control(Tag::auth_request, as_bytes(std::string(60, 'c')));
  writer.write_frame(Tag::message, bytes_of(MessageHead{}), {&text, &text, &text});
  writer.write_control(Tag::wait, {});
  return writer.output().to_string();
}

Seeds crc_frame_seeds() {
  return {"\6" + banner_bytes() + sample_frames(false),
          "\7" + banner_bytes() + sample_frames(false)};
}

/// The input is the plaintext of each block, as a peer that has the key could send it.
void fuzz_secure_frames(std::string_view input) {
  const uint8_t choice = take_byte(input);
  const auto cipher = fixed_cipher(FrameCipher::Direction::encrypt);
  std::string stream = banner_bytes();
  while (!input.empty()) {
    const std::string_view plain = take_piece(input);
    const Buffer block = Buffer::allocate(plain.size() + FrameCipher::kTagBytes);
    cipher->begin_block(plain.size());
    cipher->transform(as_bytes(plain), block.data());
    cipher->write_tag(block.data() + plain.size());
    stream += block.text();
  }
  compare_splits(stream, choice, true);
}

Seeds secure_frame_seeds() {
  const auto cipher = fixed_cipher(FrameCipher::Direction::decrypt);
  const std::string frames = sample_frames(true);
  std::string blocks;
  size_t at = 0;
  for (const size_t size : {80, 16, 80, 112, 80}) {
    const Buffer plain = Buffer::allocate(size);
    cipher->begin_block(size);
    cipher->transform(as_bytes(frames).subspan(at, size), plain.data());
    const bool is_block = cipher->check_tag(as_bytes(frames).data() + at + size);
    MSGR_ASSERT(is_block);
    at += size + FrameCipher::kTagBytes;
    blocks += piece(plain.text());
  }
  return {"\6" + blocks, "\7" + blocks};
}

template <typename Frame>
std::string payload_of(Frame frame) {
  Encoder out;
  std::apply([&](const auto&... fields) { out.put(fields...); }, frame.fields());
  return std::string(as_text(out.bytes()));
}

/// What decodes must encode, and then decode to the same.
template <typename Frame>
void check_payload(std::string_view payload) {
  check_printable(with_frame<Frame>(as_bytes(payload), [](const Frame& frame) {
    const std::string written = payload_of(frame);
    const Error error = with_frame<Frame>(
        as_bytes(written), [&](const Frame& again) { MSGR_ASSERT(payload_of(again) == written); });
    MSGR_ASSERT(!error);
    if constexpr (std::is_same_v<Frame, Goodbye>) {
      check_printable(frame.to_error());
    }
  }));
}

/// No real frame: it has the types that only applications decode.
struct OtherValues {
  static constexpr Tag kTag = Tag::wait;
  std::set<std::string> set{};
  // The order of several keys would not survive the round trip, so these two are only decoded.
  struct Unordered {
    void encode(Encoder& out) const {
      out.put(std::set<uint16_t>{1, 2}, std::map<uint8_t, Buffer>{{1, {}}});
    }
    void decode(Decoder& in) { in.get(keys, values); }
    std::unordered_set<uint16_t> keys;
    std::unordered_map<uint8_t, Buffer> values;
  } unordered{};
  std::array<std::optional<EntityName>, 2> names{};
  std::vector<AddressList> lists{};
  std::chrono::nanoseconds time{};
  std::chrono::duration<uint16_t, std::milli> short_time{};
  auto fields() { return std::tie(set, unordered, names, lists, time, short_time); }
};

void fuzz_control_frames(std::string_view input) {
  constexpr std::array kChecks = {
      check_payload<HelloFrame>, check_payload<ClientIdent>, check_payload<ServerIdent>,
      check_payload<Reconnect>,  check_payload<AuthRequest>, check_payload<AuthBadMethod>,
      check_payload<AuthDone>,   check_payload<Goodbye>,     check_payload<OtherValues>,
      check_payload<Keepalive>,  check_payload<Reset>};
  const uint8_t choice = take_byte(input);
  kChecks[choice % kChecks.size()](input);
}

Seeds control_frame_seeds() {
  const AddressList addresses = *parse_address_list("[v2:192.0.2.1:3300/7,v1:[::1]:6789]");
  Seeds seeds = {payload_of(HelloFrame{EntityType::osd, addresses[0]}),
                 payload_of(ClientIdent{addresses, addresses[1]}),
                 payload_of(ServerIdent{addresses}),
                 payload_of(Reconnect{addresses}),
                 payload_of(AuthRequest{1, {ConnectionMode::crc}, "blob"}),
                 payload_of(AuthBadMethod{1, -13, {1, 2}, {ConnectionMode::secure}}),
                 payload_of(AuthDone{}),
                 payload_of(Goodbye{1, "too large"}),
                 payload_of(OtherValues{{"a", "b"}, {}, {EntityName{}}, {addresses, {}}})};
  for (size_t i = 0; i < seeds.size(); ++i) {
    seeds[i].insert(0, 1, static_cast<char>(i));
  }
  seeds.emplace_back(140, '\0');  // A HELLO with an address in the legacy form.
  return seeds;
}

}  // namespace

std::vector<Target> frame_targets() {
  return {{"crc_frames", fuzz_crc_frames, crc_frame_seeds},
          {"secure_frames", fuzz_secure_frames, secure_frame_seeds},
          {"control_frames", fuzz_control_frames, control_frame_seeds}};
}

}  // namespace msgr::fuzz
