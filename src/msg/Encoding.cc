#include "msg/Encoding.h"

#include <fmt/core.h>

#include <stdexcept>

namespace msgr {
namespace {

// The byte in front of an address or a list of them.
constexpr uint8_t kLegacyAddress = 0;
constexpr uint8_t kOneAddress = 1;
constexpr uint8_t kAddressVector = 2;

constexpr int64_t kNanosecondsPerSecond = std::nano::den;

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
    sockaddr_in6 native{};
    std::memcpy(&native, stored.data(), sizeof native);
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

uint32_t Encoder::checked_length(size_t length) {
  if (length > UINT32_MAX) {
    throw std::length_error("an encoded length must fit in 32 bits");
  }
  return static_cast<uint32_t>(length);
}

void Encoder::put_one(const BufferList& list) {
  put(checked_length(list.size()));
  for (const Buffer& buffer : list.buffers()) {
    put_raw(buffer.bytes());
  }
}

void Encoder::put_duration(detail::WideDuration<> time) {
  constexpr detail::WideDuration<> kLongest = std::chrono::seconds(INT32_MAX);
  const auto count = static_cast<int64_t>(std::clamp(time, -kLongest, kLongest).count());
  put(static_cast<int32_t>(count / kNanosecondsPerSecond),
      static_cast<int32_t>(count % kNanosecondsPerSecond));
}

void Encoder::put_address(const Address& address) {
  put(kOneAddress).versioned(1, 1, [&] {
    const uint32_t length = address.socket.native_length();
    put(address.kind, address.nonce, length)
        .put_raw({reinterpret_cast<const std::byte*>(address.socket.native()), length});
  });
}

void Encoder::begin_address_list() { put(kAddressVector); }

Bytes Decoder::get_raw(size_t size) {
  if (size > rest_.size()) {
    fail(fmt::format("it is cut short: {} more bytes are needed and {} are left", size,
                     rest_.size()));
    return {};
  }
  return std::exchange(rest_, rest_.subspan(size)).first(size);
}

void Decoder::fail(std::string reason) {
  if (!error_) {
    error_ = {Errc::malformed, std::move(reason)};
  }
  rest_ = {};
}

std::optional<Decoder::Outer> Decoder::enter(uint8_t supported_version) {
  const auto version = read<uint8_t>();
  const auto compat_version = read<uint8_t>();
  const Bytes block = get_raw(read<uint32_t>());
  if (compat_version > supported_version) {
    fail(fmt::format("it needs a decoder of version {}, and this one has version {}",
                     compat_version, supported_version));
  }
  if (error_) {
    return std::nullopt;
  }
  return Outer{std::exchange(rest_, block), std::exchange(version_, version)};
}

void Decoder::leave(const Outer& outer) {
  rest_ = error_ ? Bytes() : outer.rest;
  version_ = outer.version;
}

uint32_t Decoder::open_container() {
  constexpr unsigned kMaxDepth = 64;
  const auto count = read<uint32_t>();
  if (++depth_ > kMaxDepth) {
    fail(fmt::format("its containers are nested more than {} deep", kMaxDepth));
  } else if (count > rest_.size()) {
    fail(fmt::format("it announces {} items, and {} bytes are left", count, rest_.size()));
  }
  return count;
}

void Decoder::check_collisions(size_t collisions, size_t bytes_read) {
  // Honest keys meet about one other each. A small table may have a poor hash function.
  constexpr size_t kFreeCollisions = size_t{1} << 18U;
  constexpr size_t kCollisionsPerByte = 8;
  if (collisions > kFreeCollisions + kCollisionsPerByte * bytes_read) {
    fail("too many keys of an unordered container fall into one bucket");
  }
}

detail::WideDuration<> Decoder::get_duration(detail::WideDuration<> least,
                                             detail::WideDuration<> most) {
  const std::chrono::seconds seconds(read<int32_t>());
  const detail::WideDuration<> time = seconds + std::chrono::nanoseconds(read<int32_t>());
  if (time < least || time > most) {
    fail("a duration is outside the range of its type");
  }
  return error_ ? detail::WideDuration<>::zero() : time;
}

void Decoder::get_one(Address& address) {
  const Address found = address_after(read<uint8_t>(), *this);
  address = error_ ? Address() : found;
}

void Decoder::get_one(AddressList& addresses) {
  addresses.clear();
  if (const auto marker = read<uint8_t>(); marker == kAddressVector) {
    repeat([&] { addresses.push_back(read<Address>()); });
  } else {
    addresses.push_back(address_after(marker, *this));
  }
  if (error_) {
    addresses.clear();
  }
}

}  // namespace msgr
