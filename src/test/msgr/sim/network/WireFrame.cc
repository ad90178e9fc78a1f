#include "test/msgr/sim/network/WireFrame.h"

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <cstring>

#include "msg/Encoding.h"

namespace msgr::sim {
namespace {

constexpr size_t kBannerPrefixBytes = 10;
constexpr size_t kPreambleBytes = 32;
constexpr size_t kCrcBytes = 4;
constexpr size_t kEpilogueBytes = 13;

template <typename Integer>
Integer integer_at(std::string_view bytes, size_t offset) {
  Integer value{};
  if (offset <= bytes.size() && sizeof value <= bytes.size() - offset) {
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  }
  return value;
}

uint32_t wire_crc(std::string bytes, uint32_t seed) {
  return crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(bytes.size()),
                     seed);
}

}  // namespace

uint64_t WireFrame::word(int offset) const {
  return integer_at<uint64_t>(body, offset < 0 ? body.size() + offset : offset);
}

std::string WireFrame::describe() const {
  switch (tag) {
    case Tag::hello:
      return "HELLO";
    case Tag::auth_request:
      return "AUTH_REQUEST";
    case Tag::auth_done:
      return "AUTH_DONE";
    case Tag::auth_signature:
      return "AUTH_SIGNATURE";
    case Tag::client_ident:
    case Tag::server_ident:
      return fmt::format("{}_IDENT global_seq {} cookie {:x}",
                         tag == Tag::client_ident ? "CLIENT" : "SERVER", word(-40), word(-8));
    case Tag::missing_features:
      return fmt::format("IDENT_MISSING_FEATURES {:#x}", word(0));
    case Tag::reconnect:
      return fmt::format("RECONNECT cookies {:x} {:x} global_seq {} connect_seq {} received {}",
                         word(-40), word(-32), word(-24), word(-16), word(-8));
    case Tag::reset:
      return integer_at<uint8_t>(body, 0) != 0 ? "RESET full" : "RESET partial";
    case Tag::retry:
      return fmt::format("RETRY {}", word(0));
    case Tag::retry_global:
      return fmt::format("RETRY_GLOBAL {}", word(0));
    case Tag::reconnect_ok:
      return fmt::format("RECONNECT_OK {}", word(0));
    case Tag::wait:
      return "WAIT";
    case Tag::message:
      return is_rpc() ? fmt::format("MESSAGE of type {:#x} tid {:#x} seq {} ack {}", type(), tid(),
                                    seq(), word(28))
                      : fmt::format("MESSAGE m{} seq {} ack {}", tid(), seq(), word(28));
    case Tag::keepalive:
      return "KEEPALIVE2";
    case Tag::keepalive_ack:
      return "KEEPALIVE2_ACK";
    case Tag::ack:
      return fmt::format("ACK {}", word(0));
    case Tag::goodbye:
      return "GOODBYE";
    case Tag::dial:
      return "dial";
    case Tag::banner:
      return "banner";
    case Tag::end:
      return "end";
  }
  return fmt::format("tag {}", static_cast<int>(tag));
}

std::optional<WireFrame> read_frame(std::string_view stream, size_t offset) {
  const std::string_view rest = stream.substr(offset);
  if (offset == 0) {
    const size_t size = kBannerPrefixBytes + integer_at<uint16_t>(rest, 8);
    return rest.size() < size ? std::nullopt : std::optional(WireFrame{Tag::banner, 0, size});
  }
  if (rest.size() < kPreambleBytes) {
    return std::nullopt;
  }
  const auto segments = integer_at<uint8_t>(rest, 1);
  const auto first_bytes = integer_at<uint32_t>(rest, 2);
  size_t size =
      kPreambleBytes + (first_bytes > 0 ? kCrcBytes : 0) + (segments > 1 ? kEpilogueBytes : 0);
  for (size_t segment = 0; segment < segments; ++segment) {
    size += integer_at<uint32_t>(rest, 2 + 6 * segment);
  }
  if (rest.size() < size) {
    return std::nullopt;
  }
  return WireFrame{integer_at<Tag>(rest, 0), offset, offset + size,
                   std::string(rest.substr(kPreambleBytes, first_bytes)),
                   integer_at<uint8_t>(rest, kPreambleBytes + first_bytes + kCrcBytes)};
}

std::string plain_banner() {
  Encoder out;
  out.put_raw(as_bytes("ceph v2\n")).put(uint16_t{16}, uint64_t{1}, uint64_t{0});
  return std::string(as_text(out.bytes()));
}

std::string write_frame(Tag tag, std::string_view body) {
  Encoder out;
  out.put(tag, uint8_t{1}, static_cast<uint32_t>(body.size()), uint16_t{8});
  out.put_raw(as_bytes(std::string(20, '\0')));
  out.put(wire_crc(std::string(as_text(out.bytes())), 0));
  if (!body.empty()) {
    out.put_raw(as_bytes(body)).put(wire_crc(std::string(body), 0xffffffff));
  }
  return std::string(as_text(out.bytes()));
}

}  // namespace msgr::sim
