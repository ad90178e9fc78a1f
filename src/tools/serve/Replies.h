#pragma once

#include <atomic>
#include <mutex>

#include "msg/Connection.h"
#include "msg/Policy.h"

namespace msgr::tool {

/// Sends a server's replies, and drops none for a full send queue: it keeps them in the
/// connection's user state, and pauses the connection until there is room. Thread-safe.
class Replies {
 public:
  explicit Replies(const Policy& policy);

  void send(Connection& connection, MessagePtr reply, SessionId session);
  void on_send_room(Connection& connection);

 private:
  struct Backlog;

  void flush(Connection& connection, Backlog& backlog) const;

  const uint64_t pause_at_bytes_;
  /// How many connections have replies waiting. While it is 0, a reply takes no lock.
  std::atomic<size_t> backlogs_ = 0;
  std::mutex mutex_;
};

}  // namespace msgr::tool
