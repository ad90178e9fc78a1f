#pragma once

// The payloads of the frames that are not messages. Each lists its fields once, in wire order.

#include <string>
#include <tuple>
#include <vector>

#include "msg/Address.h"
#include "msg/Encoding.h"
#include "msg/Entity.h"
#include "msg/async/protocol/FrameWriter.h"
#include "msg/auth/Auth.h"

namespace msgr::protocol {

struct HelloFrame {
  static constexpr Tag kTag = Tag::hello;
  EntityType type = EntityType::any;
  Address peer_address{};
  auto fields() { return std::tie(type, peer_address); }
};

struct AuthRequest {
  static constexpr Tag kTag = Tag::auth_request;
  uint32_t method = 0;
  std::vector<ConnectionMode> modes{};
  std::string payload{};
  auto fields() { return std::tie(method, modes, payload); }
};

struct AuthBadMethod {
  static constexpr Tag kTag = Tag::auth_bad_method;
  uint32_t method = 0;
  int32_t negative_errno = 0;
  std::vector<uint32_t> methods{};
  std::vector<ConnectionMode> modes{};
  auto fields() { return std::tie(method, negative_errno, methods, modes); }
};

struct AuthDone {
  static constexpr Tag kTag = Tag::auth_done;
  uint64_t global_id = 0;
  ConnectionMode mode = ConnectionMode::crc;
  std::string payload{};
  auto fields() { return std::tie(global_id, mode, payload); }
};

/// The fields that end both kinds of ident.
struct Identity {
  static constexpr uint64_t kLossy = 1;
  int64_t number = -1;
  uint64_t global_seq = 0;
  uint64_t features_supported = 0;
  uint64_t features_required = 0;
  uint64_t flags = 0;
  uint64_t cookie = 0;
  auto fields() {
    return std::tie(number, global_seq, features_supported, features_required, flags, cookie);
  }
};

struct ClientIdent {
  static constexpr Tag kTag = Tag::client_ident;
  AddressList addresses{};
  Address target{};
  Identity identity{};
  auto fields() { return std::tuple_cat(std::tie(addresses, target), identity.fields()); }
};

struct ServerIdent {
  static constexpr Tag kTag = Tag::server_ident;
  AddressList addresses{};
  Identity identity{};
  auto fields() { return std::tuple_cat(std::tie(addresses), identity.fields()); }
};

struct Reconnect {
  static constexpr Tag kTag = Tag::reconnect;
  AddressList addresses{};
  uint64_t client_cookie = 0;
  uint64_t server_cookie = 0;
  uint64_t global_seq = 0;
  uint64_t connect_seq = 0;
  uint64_t last_received = 0;
  auto fields() {
    return std::tie(addresses, client_cookie, server_cookie, global_seq, connect_seq,
                    last_received);
  }
};

/// Why the sender is about to close the socket. Sent only if both banners offer kGoodbye.
struct Goodbye {
  static constexpr Tag kTag = Tag::goodbye;
  uint32_t code = 0;
  std::string reason{};
  auto fields() { return std::tie(code, reason); }

  static Goodbye from(const Error& error);
  /// The reason as the receiver reports it.
  Error to_error() const;
};

/// The time in a KEEPALIVE, which the receiver echoes. Two values of `seconds` mark special uses.
struct Stamp {
  /// A heartbeat. `nanoseconds` holds how often the sender wants heartbeats, in milliseconds.
  static constexpr uint32_t kHeartbeat = 0;
  /// A flush. The echo proves that the peer has read everything sent before it. With `nanoseconds`
  /// other than 0, it numbers a change in the pace of heartbeats.
  static constexpr uint32_t kFlush = 1;

  uint32_t seconds = 0;
  uint32_t nanoseconds = 0;
  void encode(Encoder& out) const { out.put(seconds, nanoseconds); }
  void decode(Decoder& in) { in.get(seconds, nanoseconds); }
};

template <Tag FrameTag, typename Value>
struct OneField {
  static constexpr Tag kTag = FrameTag;
  Value value{};
  auto fields() { return std::tie(value); }
};

using AuthReplyMore = OneField<Tag::auth_reply_more, std::string>;
using AuthRequestMore = OneField<Tag::auth_request_more, std::string>;
using MissingFeatures = OneField<Tag::missing_features, uint64_t>;
using Reset = OneField<Tag::reset, bool>;                   ///< Whether it is a full reset.
using Retry = OneField<Tag::retry, uint64_t>;               ///< The stored connect_seq.
using RetryGlobal = OneField<Tag::retry_global, uint64_t>;  ///< The stored global_seq.
using ReconnectOk = OneField<Tag::reconnect_ok, uint64_t>;  ///< The last seq received.
using Ack = OneField<Tag::ack, uint64_t>;                   ///< The last seq received.
using Keepalive = OneField<Tag::keepalive, Stamp>;
using KeepaliveAck = OneField<Tag::keepalive_ack, Stamp>;

template <Tag FrameTag>
struct NoField {
  static constexpr Tag kTag = FrameTag;
  static auto fields() { return std::tie(); }
};

using Wait = NoField<Tag::wait>;
// These two only if both banners offer kLeaving.
using Leaving = NoField<Tag::leaving>;           ///< The sender has begun to drain.
using LeavingSeen = NoField<Tag::leaving_seen>;  ///< It follows all that was queued by then.

/// An end has at least one address, and not very many.
void get_field(Decoder& in, AddressList& addresses);

template <typename Field>
void get_field(Decoder& in, Field& field) {
  in.get(field);
}

/// As docs/wire.md calls it.
std::string name_of(Tag tag);
Error undecodable_frame(Tag tag, const Error& cause);
Error unexpected_frame(Tag tag);

template <typename Frame>
void write(FrameWriter& writer, Frame frame) {
  Encoder out;
  std::apply([&](const auto&... fields) { out.put(fields...); }, frame.fields());
  writer.write_control(Frame::kTag, out.bytes());
}

/// Decodes `payload` and calls `handle(frame)`. Returns the decoding error or the handler's.
template <typename Frame, typename Handle>
Error with_frame(Bytes payload, Handle handle) {
  Frame frame;
  Decoder in(payload);
  std::apply([&](auto&... fields) { (get_field(in, fields), ...); }, frame.fields());
  if (in.error()) {
    return undecodable_frame(Frame::kTag, in.error());
  }
  if constexpr (std::is_void_v<decltype(handle(frame))>) {
    handle(frame);
    return {};
  } else {
    return handle(frame);
  }
}

}  // namespace msgr::protocol
