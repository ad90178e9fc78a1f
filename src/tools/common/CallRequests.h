#pragma once

// The calls and streams that `msgr serve` answers. Release 0.1 has none.

#include "msg/Encoding.h"
#include "tools/common/Requests.h"

namespace msgr::tool {

/// Like the plain request of that type, it has only a data section.
template <uint16_t Type>
struct DataCall {
  static constexpr uint16_t kType = Type;

  void encode(Encoder& /*out*/) const {}
  void decode(Decoder& /*in*/) {}
};

using EchoCall = DataCall<kEchoType>;
using SinkCall = DataCall<kSinkType>;

/// Opens a stream, which the server reads to its end and then closes.
struct OpenSink {
  static constexpr uint16_t kType = 0x7006;
  uint64_t window_bytes = 0;  ///< For the server's end.
  bool echo = false;          ///< Write each chunk back.

  void encode(Encoder& out) const { out.put(window_bytes, echo); }
  void decode(Decoder& in) { in.get(window_bytes, echo); }
};

}  // namespace msgr::tool
