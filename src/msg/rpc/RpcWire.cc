#include "msg/rpc/RpcWire.h"

namespace msgr::detail::wire {
namespace {

constexpr size_t kMaxReasonBytes = 4096;

/// Never cuts a UTF-8 character in two.
std::string_view shortened(std::string_view text) {
  size_t size = std::min(text.size(), kMaxReasonBytes);
  while (size > 0 && size < text.size() && (text[size] & 0xc0) == 0x80) {
    --size;
  }
  return text.substr(0, size);
}

/// A failure must not read as success, and a newer peer may know more kinds.
Errc known_code(uint16_t number) {
  const auto code = static_cast<Errc>(number);
  return code == Errc::ok || to_string(code) == "unknown" ? Errc::application : code;
}

}  // namespace

MessagePtr make_signal(Kind kind, uint64_t tid, uint16_t priority, Bytes front) {
  return make_with_body(kind, id_of(tid), {.type = label_of(tid), .priority = priority}, {}, front);
}

MessagePtr make_failure(Kind kind, uint64_t tid, uint16_t priority, const Failure& failure) {
  Encoder front;
  front.put(failure.verdict, static_cast<uint16_t>(failure.error.code()),
            shortened(failure.error.message()));
  return make_signal(kind, tid, priority, front.bytes());
}

Failure read_failure(Message& message) {
  Decoder in(front_of(message));
  const auto verdict = in.read<Verdict>();
  const auto code = in.read<uint16_t>();
  const auto reason = in.read<std::string>();
  if (verdict > Verdict::expired) {
    in.fail("its verdict is unknown");
  }
  if (in.error()) {
    return {Verdict::ran,
            {Errc::protocol_error,
             "the peer reported a failure that does not decode: " + in.error().message()}};
  }
  return {verdict,
          {known_code(code), printable(shortened(reason)),
           message.type != kFailure  ? Error::Ran::maybe
           : verdict == Verdict::ran ? Error::Ran::yes
                                     : Error::Ran::no}};
}

}  // namespace msgr::detail::wire
