#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace msgr {

/// Totals that only grow.
struct Counters {
  uint64_t messages_sent = 0;  ///< Written to a socket, replays included.
  uint64_t messages_received = 0;
  uint64_t bytes_sent = 0;  ///< In the sections of those messages.
  uint64_t bytes_received = 0;
  /// Section bytes that the CPU copied outside the kernel.
  uint64_t copied_bytes = 0;
  uint64_t messages_replayed = 0;
  uint64_t duplicates_dropped = 0;
  uint64_t faults = 0;      ///< Sockets lost and dials failed.
  uint64_t reconnects = 0;  ///< Sessions resumed on a new socket.
  uint64_t peer_restarts = 0;

  /// How often reading stopped, by the limit that stopped it.
  uint64_t connection_throttle_stalls = 0;
  uint64_t type_throttle_stalls = 0;
  uint64_t dispatch_throttle_stalls = 0;
  uint64_t receive_budget_stalls = 0;
};

struct ConnectionStats {
  Counters counters;
  uint64_t send_queue_bytes = 0;
  /// The option or Policy field whose limit stops reading now, `paused`, or empty.
  std::string waiting_for;
};

/// Of a whole stack, so messengers that share workers report the same figures.
struct StackStats {
  uint64_t copied_bytes = 0;
  uint64_t pinned_bytes = 0;
  uint64_t quarantined_bytes = 0;  ///< Never reused, as a failed device might still touch them.
  uint64_t credit_stalls = 0;      ///< How often a sender waited for the receiver's credit.
  uint64_t queue_pairs = 0;
};

struct MessengerStats {
  /// The sum over the workers; `copied_bytes` includes the stack's.
  Counters counters;
  std::vector<Counters> workers;
  StackStats stack;

  uint64_t connections = 0;
  uint64_t handshakes = 0;  ///< Accepted sockets that are not connections yet.
  uint64_t standby_sessions = 0;
  uint64_t send_queue_bytes = 0;
  uint64_t dispatch_queue_bytes = 0;
  uint64_t dispatch_queue_messages = 0;
};

}  // namespace msgr
