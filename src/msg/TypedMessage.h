#pragma once

#include <functional>
#include <map>

#include "msg/Dispatcher.h"
#include "msg/Encoding.h"

namespace msgr {

/// A struct that travels as a message's front:
///
///     struct Write {
///       static constexpr uint16_t kType = 0x100;
///       // Optional, as is kCompatVersion; both default to 1.
///       static constexpr uint16_t kVersion = 2;
///       std::string object;
///       uint64_t offset = 0;  // Since version 2.
///
///       void encode(Encoder& out) const { out.put(object, offset); }
///       void decode(Decoder& in) {
///         in.get(object);
///         if (in.version() >= 2) in.get(offset);
///       }
///     };
template <typename T>
concept MessageBody = std::default_initializable<T> && requires(T body, Encoder out, Decoder in) {
  { T::kType } -> std::convertible_to<uint16_t>;
  std::as_const(body).encode(out);
  body.decode(in);
};

namespace detail {

template <MessageBody Body>
constexpr MessageHeader header_of() {
  MessageHeader header{.type = Body::kType};
  if constexpr (requires { Body::kVersion; }) {
    header.version = Body::kVersion;
  }
  if constexpr (requires { Body::kCompatVersion; }) {
    header.compat_version = Body::kCompatVersion;
  }
  return header;
}

/// Whether a decoder made for `known` can read a message with `header`.
MSGR_API Error check_decodable(const MessageHeader& header, const MessageHeader& known);
MSGR_API Error undecodable(const MessageHeader& header, std::string_view reason);

/// Finds the name of `T` in the signature of type_name<T>(), which works without RTTI.
MSGR_API std::string_view type_in_signature(std::string_view signature);
template <typename T>
std::string_view type_name() {
  return type_in_signature(__PRETTY_FUNCTION__);
}

}  // namespace detail

template <MessageBody Body>
MessagePtr make_message(const Body& body, BufferList data = {}) {
  Encoder out;
  const Bytes front = out.put(body).bytes();
  MessagePtr message = allocate_message(Body::kType, front.size());
  static_cast<MessageHeader&>(*message) = detail::header_of<Body>();
  if (!front.empty()) {
    std::memcpy(message->front.buffers()[0].data(), front.data(), front.size());
  }
  message->data = std::move(data);
  return message;
}

/// Bytes after the known fields are ignored, since a newer sender may have added fields.
template <MessageBody Body>
Result<Body> decode_message(const Message& message) {
  if (Error error = detail::check_decodable(message, detail::header_of<Body>())) {
    return error;
  }
  const Buffer front = message.front.contiguous();
  Decoder in(front.bytes(), message.version);
  Body body = in.read<Body>();
  if (in.error()) {
    return detail::undecodable(message, in.error().message());
  }
  return body;
}

/// Sends `reply` on the connection that `request` came from, with the request's tid. If the peer
/// has restarted since the request, the reply is not delivered. `reply` may be the request itself.
MSGR_API SendResult send_reply(const Message& request, MessagePtr&& reply,
                               SendOptions options = {});

/// A Dispatcher that decodes messages and hands each to the handler for its type. Add the handlers
/// before the messenger starts. A message whose type has no handler, or an empty one, goes to the
/// next dispatcher. A second handler for a type number replaces the first, with a warning in the
/// messenger's log, unless the first was removed by adding an empty one.
class MSGR_API TypedDispatcher : public Dispatcher {
 public:
  /// `handler(Body, MessagePtr)` runs on the dispatch thread.
  template <MessageBody Body, std::invocable<Body, MessagePtr> Handler>
  void on(Handler handler) {
    add<Body>(std::move(handler), false);
  }

  /// `handler(Body, MessagePtr)` runs on the connection's worker, and must not block.
  template <MessageBody Body, std::invocable<Body, MessagePtr> Handler>
  void on_fast(Handler handler) {
    add<Body>(std::move(handler), true);
  }

  /// Called instead of the handler if a message's body does not decode. By default it logs a
  /// warning and drops the message, and the connection carries on.
  virtual void ms_handle_undecodable(MessagePtr message, const Error& error);

  bool ms_dispatch(MessagePtr& message) override;
  bool ms_can_fast_dispatch(const MessageHeader& header) const override;
  void ms_fast_dispatch(MessagePtr message) override;
  std::vector<std::string> ms_setup_warnings() const override { return warnings_; }

 private:
  struct Route {
    Callback<void(MessagePtr)> deliver;
    bool fast = false;
    std::string_view body_name;
  };

  void add_route(uint16_t type, Route route);

  template <MessageBody Body, typename Handler>
  void add(Handler handler, bool fast) {
    if (detail::is_empty_function(std::addressof(handler))) {
      routes_.erase(uint16_t{Body::kType});
      return;
    }
    auto deliver = [this, handler = std::move(handler)](MessagePtr message) mutable {
      if (Result<Body> body = decode_message<Body>(*message)) {
        handler(*std::move(body), std::move(message));
      } else {
        ms_handle_undecodable(std::move(message), body.error());
      }
    };
    add_route(Body::kType, {std::move(deliver), fast, detail::type_name<Body>()});
  }

  std::map<uint16_t, Route> routes_;
  std::vector<std::string> warnings_;
};

}  // namespace msgr
