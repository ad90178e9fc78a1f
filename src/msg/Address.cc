#include "msg/Address.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <net/if.h>

#include <array>
#include <cstring>
#include <optional>
#include <ranges>

#include "msg/Log.h"
#include "msg/internal/Text.h"

namespace msgr {
namespace {

constexpr auto kNotFound = std::string_view::npos;

constexpr std::array<std::pair<Address::Kind, std::string_view>, 3> kKindPrefixes = {{
    {Address::Kind::v1, "v1:"},
    {Address::Kind::v2, "v2:"},
    {Address::Kind::any, "any:"},
}};

Error bad_address(std::string_view text, std::string_view why) {
  return {Errc::invalid_argument, fmt::format("'{}' is not an address: {}", printable(text), why)};
}

std::optional<SocketAddress> numeric_host(std::string_view text) {
  if (text.find('\0') != kNotFound) {
    return std::nullopt;
  }
  sockaddr_in v4{};
  v4.sin_family = AF_INET;
  if (inet_pton(AF_INET, std::string(text).c_str(), &v4.sin_addr) == 1) {
    return SocketAddress::from_native(reinterpret_cast<sockaddr*>(&v4), sizeof v4);
  }
  sockaddr_in6 v6{};
  v6.sin6_family = AF_INET6;
  const size_t percent = text.find('%');
  if (inet_pton(AF_INET6, std::string(text.substr(0, percent)).c_str(), &v6.sin6_addr) != 1) {
    return std::nullopt;
  }
  if (percent != kNotFound) {
    const std::string scope(text.substr(percent + 1));
    const auto index = parse_number<uint32_t>(scope);
    v6.sin6_scope_id = index ? *index : if_nametoindex(scope.c_str());
    if (v6.sin6_scope_id == 0) {
      return std::nullopt;
    }
  }
  return SocketAddress::from_native(reinterpret_cast<sockaddr*>(&v6), sizeof v6);
}

/// `whole` is what the user wrote, for the error.
Result<SocketAddress> host_and_port(std::string_view text, std::string_view whole) {
  std::string_view host = text;
  std::string_view rest;
  if (text.starts_with('[')) {
    const size_t close = text.find(']');
    if (close == kNotFound) {
      return bad_address(whole, "its '[' is not closed");
    }
    host = text.substr(1, close - 1);
    rest = text.substr(close + 1);
  } else if (const size_t colon = text.find(':'); colon != kNotFound && colon == text.rfind(':')) {
    host = text.substr(0, colon);
    rest = text.substr(colon);
  }
  const std::optional<SocketAddress> address = numeric_host(host);
  if (!address) {
    return bad_address(whole, "write a numeric host, as in 192.0.2.1:3300 or [::1]:3300");
  }
  if (rest.empty()) {
    return *address;
  }
  const auto port = parse_number<uint16_t>(rest.substr(1));
  if (rest[0] != ':' || !port) {
    return bad_address(whole, "the port must be a number from 0 to 65535");
  }
  return address->with_port(*port);
}

/// Removes the prefix that names the kind, if there is one.
Address::Kind take_kind(std::string_view& text) {
  for (const auto& [kind, prefix] : kKindPrefixes) {
    if (text.starts_with(prefix)) {
      text.remove_prefix(prefix.size());
      return kind;
    }
  }
  return Address::Kind::v2;
}

}  // namespace

Result<SocketAddress> SocketAddress::parse(std::string_view text) {
  return host_and_port(trimmed(text), text);
}

SocketAddress SocketAddress::from_native(const sockaddr* address, socklen_t length) {
  SocketAddress result;
  if (length >= sizeof(sockaddr_in) && address->sa_family == AF_INET) {
    std::memcpy(&result.storage_, address, offsetof(sockaddr_in, sin_zero));
  } else if (length >= sizeof(sockaddr_in6) && address->sa_family == AF_INET6) {
    std::memcpy(&result.storage_, address, sizeof(sockaddr_in6));
  }
  return result;
}

socklen_t SocketAddress::native_length() const {
  return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

SocketAddress SocketAddress::with_port(uint16_t port) const {
  SocketAddress result = *this;
  if (family() != AF_UNSPEC) {
    result.storage_.sin6_port = htons(port);
  }
  return result;
}

bool SocketAddress::is_wildcard() const {
  // An IPv4 address lies where sockaddr_in6 has its flow label.
  return family() == AF_INET ? storage_.sin6_flowinfo == INADDR_ANY
                             : IN6_IS_ADDR_UNSPECIFIED(&storage_.sin6_addr);
}

std::string SocketAddress::host() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (family() == AF_INET) {
    return inet_ntop(AF_INET, &storage_.sin6_flowinfo, text.data(), text.size());
  }
  if (family() != AF_INET6) {
    return "-";
  }
  const std::string host = inet_ntop(AF_INET6, &storage_.sin6_addr, text.data(), text.size());
  return storage_.sin6_scope_id == 0 ? host : fmt::format("{}%{}", host, storage_.sin6_scope_id);
}

std::string SocketAddress::to_string() const {
  if (family() == AF_UNSPEC) {
    return "-";
  }
  return family() == AF_INET ? fmt::format("{}:{}", host(), port())
                             : fmt::format("[{}]:{}", host(), port());
}

std::strong_ordering SocketAddress::operator<=>(const SocketAddress& other) const {
  return std::memcmp(&storage_, &other.storage_, sizeof storage_) <=> 0;
}

Result<Address> Address::parse(std::string_view text) {
  std::string_view rest = trimmed(text);
  Address address;
  if (rest == "-") {
    address.kind = Kind::none;
    return address;
  }
  address.kind = take_kind(rest);
  if (const size_t slash = rest.find('/'); slash != kNotFound) {
    const auto nonce = parse_number<uint32_t>(rest.substr(slash + 1));
    if (!nonce) {
      return bad_address(text, "the nonce after '/' must be a number from 0 to 4294967295");
    }
    address.nonce = *nonce;
    rest = rest.substr(0, slash);
  }
  const Result<SocketAddress> socket = host_and_port(rest, text);
  if (!socket) {
    return socket.error();
  }
  address.socket = *socket;
  return address;
}

std::string Address::to_string() const {
  if (kind == Kind::none) {
    return "-";
  }
  const char* prefix = kind == Kind::v1 ? "v1:" : kind == Kind::v2 ? "v2:" : "";
  return fmt::format("{}{}/{}", prefix, socket.to_string(), nonce);
}

std::strong_ordering Address::operator<=>(const Address& other) const {
  // Little-endian numbers compare bytewise as their byte-swapped values do.
  const auto encoded = [](const Address& address) {
    return std::pair(__builtin_bswap32(static_cast<uint32_t>(address.kind)),
                     __builtin_bswap32(address.nonce));
  };
  const std::strong_ordering order = encoded(*this) <=> encoded(other);
  return order != 0 ? order : socket <=> other.socket;
}

Result<HostAddress> HostAddress::parse(std::string_view text) {
  constexpr size_t kLongestName = 254;  // With its last dot.
  const Result<Address> numeric = Address::parse(text);
  if (numeric) {
    return HostAddress{.address = *numeric};
  }
  std::string_view rest = trimmed(text);
  std::string_view port = rest.substr(rest.find(':') + 1);
  port = port.substr(0, port.find('/'));
  // In `v2:6800`, v2 is the host.
  const bool is_host_and_port = parse_number<uint16_t>(port).has_value();
  const Address::Kind kind = is_host_and_port ? Address::Kind::v2 : take_kind(rest);
  const std::string name = lower_case(rest.substr(0, rest.find_first_of(":/")));
  if (name.size() > kLongestName || name.find_first_not_of("0123456789.") == kNotFound ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") != kNotFound) {
    return numeric.error();
  }
  // The rest is read with a stand-in for the host.
  Result<Address> address = Address::parse("0.0.0.0" + std::string(rest.substr(name.size())));
  if (!address || address->socket.family() != AF_INET) {
    return bad_address(text,
                       "write [v2:]HOST:PORT[/NONCE], with a port up to 65535 and an IPv6 host in "
                       "brackets");
  }
  address->kind = kind;
  return HostAddress{name, *address};
}

Result<AddressList> parse_address_list(std::string_view text) {
  const std::string_view rest = trimmed(text);
  const Result<Address> single = Address::parse(rest);
  if (single) {
    return AddressList{*single};
  }
  if (!rest.starts_with('[') || !rest.ends_with(']') || rest == "[]") {
    return single.error();
  }
  AddressList addresses;
  for (const auto item : std::views::split(rest.substr(1, rest.size() - 2), ',')) {
    const Result<Address> address = Address::parse({item.begin(), item.end()});
    if (!address) {
      return address.error();
    }
    addresses.push_back(*address);
  }
  return addresses;
}

std::string to_string(const AddressList& addresses) {
  std::string text;
  for (const Address& address : addresses) {
    text += (text.empty() ? "" : ",") + address.to_string();
  }
  return addresses.size() == 1 ? text : "[" + text + "]";
}

}  // namespace msgr
