#include "msg/async/protocol/ControlFrames.h"

#include <fmt/core.h>

#include <algorithm>

#include "msg/Log.h"

namespace msgr::protocol {
namespace {

constexpr uint8_t kLegacyAddress = 0;
constexpr uint8_t kOneAddress = 1;
constexpr uint8_t kAddressVector = 2;
constexpr uint32_t kMaxAddresses = 32;
constexpr size_t kMaxReasonBytes = 512;

/// A Goodbye's code is the position here, so the list may only grow.
constexpr std::array kGoodbyeCodes = {Errc::connection_lost,   Errc::too_large,  Errc::over_limit,
                                      Errc::permission_denied, Errc::wrong_peer, Errc::stale_key};

SocketAddress socket_address(Decoder& in, Bytes bytes) {
  sockaddr_in6 native{};
  if (bytes.size() > sizeof native) {
    in.fail("a socket address is too long");
    return {};
  }
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(&native));
  if (native.sin6_family == AF_INET && bytes.size() > sizeof(sockaddr_in)) {
    in.fail("an IPv4 address is too long");
  } else if (native.sin6_family != AF_INET && native.sin6_family != AF_INET6 &&
             native.sin6_family != AF_UNSPEC) {
    in.fail("an address is neither IPv4 nor IPv6");
  }
  return SocketAddress::from_native(reinterpret_cast<const sockaddr*>(&native), sizeof native);
}

Address legacy_address(Decoder& in) {
  constexpr size_t kSockaddrBytes = 128;
  in.get_raw(3);
  Address address{.nonce = in.read<uint32_t>(), .kind = Address::Kind::v1};
  const Bytes stored = in.get_raw(kSockaddrBytes);
  if (!stored.empty()) {
    auto native = load<sockaddr_in6>(stored.data());
    native.sin6_family = ntohs(native.sin6_family);
    address.socket =
        SocketAddress::from_native(reinterpret_cast<sockaddr*>(&native), sizeof native);
  }
  if (address.socket.family() == AF_UNSPEC) {
    address.kind = Address::Kind::none;
  }
  return address;
}

Address address_after(uint8_t marker, Decoder& in) {
  if (marker == kLegacyAddress) {
    return legacy_address(in);
  }
  if (marker != kOneAddress) {
    in.fail("an address has an unknown marker");
  }
  Address address;
  in.versioned(1, [&] {
    in.get(address.kind, address.nonce);
    address.socket = socket_address(in, in.get_raw(in.read<uint32_t>()));
  });
  return address;
}

}  // namespace

void put_field(Encoder& out, const Address& address) {
  out.put(kOneAddress).versioned(1, 1, [&] {
    const uint32_t length = address.socket.native_length();
    out.put(address.kind, address.nonce, length)
        .put_raw({reinterpret_cast<const std::byte*>(address.socket.native()), length});
  });
}

void put_field(Encoder& out, const AddressList& addresses) {
  out.put(kAddressVector, static_cast<uint32_t>(addresses.size()));
  for (const Address& address : addresses) {
    put_field(out, address);
  }
}

void get_field(Decoder& in, Address& address) { address = address_after(in.read<uint8_t>(), in); }

void get_field(Decoder& in, AddressList& addresses) {
  if (const auto marker = in.read<uint8_t>(); marker != kAddressVector) {
    addresses = {address_after(marker, in)};
    return;
  }
  const auto count = in.read<uint32_t>();
  if (count == 0 || count > kMaxAddresses) {
    in.fail(fmt::format("it lists {} addresses, and not 1 to {}", count, kMaxAddresses));
    return;
  }
  addresses.resize(count);
  for (Address& address : addresses) {
    get_field(in, address);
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
