#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "msg/Error.h"

namespace msgr {

/// An IPv4 or IPv6 address and a port; blank when default-constructed.
class MSGR_API SocketAddress {
 public:
  SocketAddress() = default;

  /// Reads `192.0.2.1`, `192.0.2.1:3300`, `::1`, `[::1]:3300` or `[fe80::1%eth0]:3300`.
  static Result<SocketAddress> parse(std::string_view text);
  /// Blank for any family but AF_INET and AF_INET6.
  static SocketAddress from_native(const sockaddr* address, socklen_t length);

  const sockaddr* native() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t native_length() const;

  /// AF_INET, AF_INET6, or AF_UNSPEC when blank.
  int family() const { return storage_.sin6_family; }
  uint16_t port() const { return ntohs(storage_.sin6_port); }
  SocketAddress with_port(uint16_t port) const;
  /// True for 0.0.0.0, :: and the blank address.
  bool is_wildcard() const;

  /// The address without its port.
  std::string host() const;
  std::string to_string() const;

  /// Compares byte by byte, as Ceph does.
  std::strong_ordering operator<=>(const SocketAddress& other) const;
  bool operator==(const SocketAddress& other) const { return (*this <=> other) == 0; }

 private:
  sockaddr_in6 storage_{};  // Holds a sockaddr_in too, followed by zeros.
};

/// Where a messenger is found, written `v2:192.0.2.1:3300/7`.
struct MSGR_API Address {
  /// The protocol spoken there. Only `v2` and `any` can be dialled.
  enum class Kind : uint32_t { none = 0, v1 = 1, v2 = 2, any = 3 };

  SocketAddress socket{};
  /// Tells apart processes that use the same port one after another. A dial succeeds only if it
  /// gives the listener's nonce.
  uint32_t nonce = 0;
  Kind kind = Kind::v2;

  /// The prefix (default `v2:`), port and nonce are optional. The host is numeric.
  static Result<Address> parse(std::string_view text);
  std::string to_string() const;

  /// Compares the encoded bytes of kind, nonce and socket, as Ceph does. When two ends dial each
  /// other at once, the dial from the lower address wins.
  std::strong_ordering operator<=>(const Address& other) const;
  bool operator==(const Address&) const = default;
};

/// An address as people write it, whose host may be a name: `v2:node1.example:3300/7`.
struct MSGR_API HostAddress {
  std::string name{};  ///< In lower case. Empty if the host is numeric.
  Address address{};   ///< Its IP address is 0.0.0.0 if the host is a name.

  /// As Address::parse(), and looks nothing up. A mistyped IP address is an error, and not a name.
  static Result<HostAddress> parse(std::string_view text);
};

/// All the addresses of one messenger, written `[v2:192.0.2.1:3300,v2:[2001:db8::1]:3300]`.
using AddressList = std::vector<Address>;

/// Reads a list in brackets, or one bare address.
MSGR_API Result<AddressList> parse_address_list(std::string_view text);
MSGR_API std::string to_string(const AddressList& addresses);

}  // namespace msgr
