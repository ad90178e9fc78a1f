#include "msg/TypedMessage.h"

#include <fmt/core.h>

namespace msgr {

Error detail::undecodable(const MessageHeader& header, std::string_view reason) {
  return {Errc::malformed, fmt::format("a message of type {:#x}, version {}, does not decode: {}",
                                       header.type, header.version, reason)};
}

Error detail::check_decodable(const MessageHeader& header, const MessageHeader& known) {
  if (header.type != known.type) {
    return undecodable(header, fmt::format("type {:#x} was expected", known.type));
  }
  if (header.compat_version > known.version) {
    return undecodable(header,
                       fmt::format("it needs a decoder of version {}, and this one has version {}",
                                   header.compat_version, known.version));
  }
  return {};
}

std::string_view detail::type_in_signature(std::string_view signature) {
  // GCC ends it with "[with T = Name; ...]", and Clang with "[T = Name]".
  constexpr std::string_view kBefore = "T = ";
  const size_t start = signature.find(kBefore);
  if (start == std::string_view::npos) {
    return signature;
  }
  signature.remove_prefix(start + kBefore.size());
  return signature.substr(0, std::min(signature.find(';'), signature.rfind(']')));
}

SendResult send_reply(const Message& request, MessagePtr&& reply, SendOptions options) {
  if (!request.connection()) {
    return {{Errc::invalid_argument, "only a message that was received can be replied to"},
            std::move(reply)};
  }
  if (reply) {
    reply->tid = request.tid;
  }
  options.session = request.session();
  // A copy, as the request may be gone before the call returns.
  return ConnectionRef(request.connection())->send_message(std::move(reply), std::move(options));
}

void TypedDispatcher::ms_handle_undecodable(MessagePtr message, const Error& error) {
  if (message->connection()) {
    message->connection()->log(LogLevel::warning, error.message());
  }
}

void TypedDispatcher::add_route(uint16_t type, Route route) {
  Route& place = routes_[type];
  if (place.deliver) {
    warnings_.push_back(fmt::format(
        "message type {:#x} has two handlers: the one for {} replaces the earlier one for {}", type,
        route.body_name, place.body_name));
  }
  place = std::move(route);
}

bool TypedDispatcher::ms_dispatch(MessagePtr& message) {
  const auto route = routes_.find(message->type);
  if (route == routes_.end()) {
    return false;
  }
  route->second.deliver(std::move(message));
  return true;
}

bool TypedDispatcher::ms_can_fast_dispatch(const MessageHeader& header) const {
  const auto route = routes_.find(header.type);
  return route != routes_.end() && route->second.fast;
}

void TypedDispatcher::ms_fast_dispatch(MessagePtr message) {
  TypedDispatcher::ms_dispatch(message);
}

}  // namespace msgr
