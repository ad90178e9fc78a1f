#pragma once

// What the tests of monitoring share.

#include "msg/os/SocketHandle.h"
#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {

/// Text that is special in JSON, in a label, in a format and on a terminal, and is not UTF-8.
inline constexpr std::string_view kAwkwardText = "a\"b\\c\nd\x1b[2J\xff{}\xc3\xa9";
/// As it must read once any quoting is undone.
inline constexpr std::string_view kAwkwardTextShown = "a\"b\\c\\x0ad\\x1b[2J\\xff{}\xc3\xa9";

/// A daemon, with an admin socket at `path`.
NodeOptions osd_at(const std::string& path, const Policy& policy = Policy::stateless_server(),
                   const std::string& options = {});
/// The node takes every peer to have proved `name`.
NodeOptions proving(std::string_view name, NodeOptions options = {});
/// Has the node's handlers take at least `time` for each message, and drop it.
void slow_down(Node& node, Duration time);
/// Sends more than the sockets between the two ends can hold.
void flood(const ConnectionRef& connection);

/// The real `promtool check metrics` has no complaint.
testing::AssertionResult promtool_accepts(const std::string& page);
/// The value of the only series that starts with `prefix` and has `labels`. Otherwise it throws.
double metric(const std::string& page, const std::string& prefix, std::string_view labels = {});
size_t occurrences(std::string_view text, std::string_view part);

/// One end of a Unix or TCP socket. Failures throw.
class UnixEnd {
 public:
  static UnixEnd dial(const std::string& path);
  static UnixEnd dial(const SocketAddress& address);
  /// It does not listen. The file stays when it is destroyed, as a killed daemon's does.
  static UnixEnd bound_to(const std::string& path, int type = SOCK_STREAM);

  int descriptor() const { return socket_.get(); }
  void write(std::string_view bytes) const;
  std::string read_to_end() const;
  /// Whether the other end has hung up, even with bytes unread.
  bool hung_up() const;

 private:
  explicit UnixEnd(int type, int family = AF_UNIX);
  SocketHandle socket_;
};

/// One request to an admin socket, and the reply.
std::string ask(const std::string& path, std::string_view request);

}  // namespace msgr::test
