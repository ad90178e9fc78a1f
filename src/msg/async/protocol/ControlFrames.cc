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
                                      Errc::permission_denied, Errc::wrong_peer, Errc::stale_key};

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

Error undecodable_frame(Tag tag, const Error& cause) {
  return {Errc::protocol_error, fmt::format("the peer's frame with tag {} does not decode: {}",
                                            static_cast<int>(tag), cause.message())};
}

Error unexpected_frame(Tag tag) {
  return {Errc::protocol_error,
          fmt::format("the peer sent a frame with tag {} out of turn", static_cast<int>(tag))};
}

}  // namespace msgr::protocol
