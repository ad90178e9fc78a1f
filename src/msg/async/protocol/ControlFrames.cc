#include "msg/async/protocol/ControlFrames.h"

#include <fmt/core.h>

#include <algorithm>

#include "msg/Log.h"

namespace msgr::protocol {
namespace {

constexpr uint32_t kMaxAddresses = 32;
constexpr size_t kMaxReasonBytes = 512;

/// A Goodbye's code is the position here, so the list may only grow.
constexpr std::array kGoodbyeCodes = {Errc::connection_lost,   Errc::too_large,  Errc::over_limit,
                                      Errc::permission_denied, Errc::wrong_peer, Errc::stale_key,
                                      Errc::peer_left};

}  // namespace

void get_field(Decoder& in, AddressList& addresses) {
  in.get(addresses);
  if (addresses.empty() || addresses.size() > kMaxAddresses) {
    in.fail(fmt::format("it lists {} addresses, and not 1 to {}", addresses.size(), kMaxAddresses));
  }
}

Goodbye Goodbye::from(const Error& error) {
  const auto* known = std::ranges::find(kGoodbyeCodes, error.code());
  return {known == kGoodbyeCodes.end() ? 0 : static_cast<uint32_t>(known - kGoodbyeCodes.begin()),
          error.message().substr(0, kMaxReasonBytes)};
}

Error Goodbye::to_error() const {
  return {kGoodbyeCodes[code < kGoodbyeCodes.size() ? code : 0],
          "the peer says: " + printable(reason.substr(0, kMaxReasonBytes))};
}

std::string name_of(Tag tag) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"HELLO", "AUTH_REQUEST", "AUTH_BAD_METHOD", "AUTH_REPLY_MORE", "AUTH_REQUEST_MORE",
       "AUTH_DONE", "AUTH_SIGNATURE", "CLIENT_IDENT", "SERVER_IDENT", "IDENT_MISSING_FEATURES",
       "RECONNECT", "RESET", "RETRY", "RETRY_GLOBAL", "RECONNECT_OK", "WAIT"});
  const size_t index = static_cast<size_t>(tag) - 1;
  return index < kNames.size() ? std::string(kNames[index])
                               : fmt::format("a frame with tag {}", static_cast<int>(tag));
}

Error undecodable_frame(Tag tag, const Error& cause) {
  return {Errc::protocol_error, fmt::format("the peer's frame with tag {} does not decode: {}",
                                            static_cast<int>(tag), cause.message())};
}

Error unexpected_frame(Tag tag) {
  return {Errc::protocol_error,
          fmt::format("the peer sent a frame with tag {} out of turn", static_cast<int>(tag))};
}

}  // namespace msgr::protocol
