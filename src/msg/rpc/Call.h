#pragma once

#include <cstdint>
#include <optional>

#include "msg/TypedMessage.h"

namespace msgr {

/// What a handler replies with: anything that an Encoder writes and a Decoder reads. A struct may
/// have `kVersion` and `kCompatVersion`, like a MessageBody. If it has a `kType`, a caller that
/// expects another type gets a clear error.
template <typename T>
concept ReplyBody = std::default_initializable<T> && std::movable<T>;

/// For a reply that says only "done".
struct NoBody {
  void encode(Encoder& /*out*/) const {}
  void decode(Decoder& /*in*/) {}
};

template <ReplyBody Body>
struct Reply {
  Body body{};
  BufferList data{};
};

/// Names a call to Channel::cancel(). No call has the id 0.
using CallId = uint64_t;

struct CallOptions {
  /// For the whole call, with its dials, waits and retries. Duration::max() means for ever. If
  /// empty, ChannelOptions::timeout applies.
  std::optional<Duration> timeout{};
  /// Of the request and of its reply.
  uint16_t priority = kPriorityDefault;
  /// Running the request twice does no harm, so it is sent again even if it may have run. On a
  /// lossy connection, the earlier attempt may even run last.
  bool idempotent = false;
};

namespace detail {

template <ReplyBody Body>
constexpr MessageHeader reply_header_of() {
  MessageHeader header;
  if constexpr (requires { Body::kType; }) {
    header.type = Body::kType;
  }
  if constexpr (requires { Body::kVersion; }) {
    header.version = Body::kVersion;
  }
  if constexpr (requires { Body::kCompatVersion; }) {
    header.compat_version = Body::kCompatVersion;
  }
  return header;
}

/// Decodes `bytes`, which were sent under `header`, for a reader that knows `known`. A type of 0 on
/// either side matches any.
template <typename Body>
Error decode_body(Bytes bytes, const MessageHeader& header, MessageHeader known, Body& body) {
  if (header.type == 0 || known.type == 0) {
    known.type = header.type;
  }
  if (header.type != known.type || header.compat_version > known.version) {
    return check_decodable(header, known);
  }
  Decoder in(bytes, header.version);
  return in.get(body).error() ? undecodable(header, in.error().message()) : Error();
}

}  // namespace detail
}  // namespace msgr
