#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "msg/Export.h"
#include "msg/Time.h"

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
  /// How often a socket took less than it was offered: TCP's window was full, RDMA's credit was
  /// used up, or a bulk transfer had had its turn.
  uint64_t send_stalls = 0;
};

/// Durations, counted in buckets whose bounds double from 1 µs.
struct MSGR_API Histogram {
  static constexpr size_t kBuckets = 26;

  /// The longest duration that a bucket counts; Duration::max() for the last.
  static Duration upper_bound(size_t bucket);
  static size_t bucket_of(Duration duration);

  uint64_t count() const;
  /// An estimate, within the right bucket, for a `fraction` such as 0.99; 0 if there is no count.
  Duration quantile(double fraction) const;

  std::array<uint64_t, kBuckets> counts{};
  Duration sum{};
};

/// Where messages spend their time. These are samples: nearly every message while traffic is light,
/// and few under load.
struct Latencies {
  /// From the connection's worker taking a message until it is sent or, if lossless, acknowledged.
  Histogram send;
  /// From a header's arrival until dispatch: throttles, the sections' transfer, and the queue.
  Histogram receive;
  /// Within ms_dispatch() or ms_fast_dispatch().
  Histogram handler;
};

struct ConnectionStats {
  uint64_t id = 0;    ///< Unique within the messenger, and fixed for the connection's life.
  size_t worker = 0;  ///< Its owner, as an index into MessengerStats::workers.
  Counters counters;
  Latencies latencies;
  uint64_t send_queue_bytes = 0;
  uint64_t dispatch_queue_bytes = 0;
  /// The socket has left bytes waiting; see Counters::send_stalls.
  bool send_stalled = false;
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

/// Of one messenger's connections on one worker, past and present.
struct WorkerStats {
  Counters counters;
  Latencies latencies;
};

struct MessengerStats {
  /// The sums over the workers; `copied_bytes` includes the stack's.
  Counters counters;
  Latencies latencies;
  std::vector<WorkerStats> workers;
  std::string network;     ///< `public` or `cluster`.
  std::string stack_type;  ///< The `ms_type` in force.
  StackStats stack;

  uint64_t connections = 0;
  uint64_t handshakes = 0;  ///< Accepted sockets that are not connections yet.
  uint64_t standby_sessions = 0;
  uint64_t send_queue_bytes = 0;
  uint64_t dispatch_queue_bytes = 0;
  uint64_t dispatch_queue_messages = 0;
};

}  // namespace msgr
