#pragma once

// The messages that open a connection. docs/shm.md tells what each one proves. Both ends are
// on one host, so numbers are in its byte order.

#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "msg/async/shm/PeerProcess.h"
#include "msg/internal/AddressScope.h"

namespace msgr::shm {

using Prefix = std::array<char, 8>;
inline constexpr Prefix kPrefix = {'m', 's', 'g', 'r', 'S', 'H', 'M', '1'};

/// A `sockaddr_in6`, or a `sockaddr_in` followed by zeros.
using ChannelEnd = std::array<std::byte, sizeof(sockaddr_in6)>;

/// The same for both ends' ways of writing one address.
inline ChannelEnd channel_end(const SocketAddress& address) {
  const SocketAddress plain = without_interface(destination_of(address));
  ChannelEnd end{};
  std::memcpy(end.data(), plain.native(), plain.native_length());
  return end;
}

struct ChannelEnds {
  bool operator==(const ChannelEnds&) const = default;

  ChannelEnd dialler;
  ChannelEnd acceptor;
};

/// From the dialler, on the channel.
struct Hello {
  static constexpr uint64_t kProbe = 1;

  Prefix prefix;
  /// Unknown ones are ignored.
  uint64_t flags;
  /// Of the Unix socket on which the dialler listens. Any process can see it.
  Token name;
  Token secret;
  ChannelEnds ends;
};
static_assert(sizeof(Hello) == 104);

/// From the acceptor, on the Unix socket.
struct Greeting {
  Token dialler_secret;
  /// The dialler sends it back on the channel, once it has passed the memory.
  Token secret;
  ChannelEnds ends;
};
static_assert(sizeof(Greeting) == 88);

enum class Verdict : uint32_t {
  agreed = 0,
  forwarded = 1,    ///< The acceptor sees other addresses on the channel than the dialler does.
  unreachable = 2,  ///< It has no such Unix socket.
  failed = 3,
};

/// From the acceptor, on the channel: one after its Greeting, and one when it has the memory.
struct Answer {
  Prefix prefix;
  Verdict verdict;
  uint32_t flags;
  /// With `failed`: the cause as text, padded with zeros.
  std::array<char, 240> cause;
};
static_assert(sizeof(Answer) == 256);

}  // namespace msgr::shm
