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
  /// used up, or a large transfer paused to let the worker serve other connections.
  uint64_t send_stalls = 0;
};

/// Durations, counted in buckets whose bounds double from 1 µs.
struct MSGR_API Histogram {
  static constexpr size_t kBuckets = 26;

  /// The longest duration that a bucket counts; Duration::max() for the last.
  static Duration upper_bound(size_t bucket);
  static size_t bucket_of(Duration duration);

  uint64_t count() const;
  /// Estimates the duration that a `fraction`, such as 0.99, of the samples stay under. The result
  /// is only as exact as its bucket, and 0 if nothing was counted.
  Duration quantile(double fraction) const;

  std::array<uint64_t, kBuckets> counts{};
  Duration sum{};
};

/// Where messages spend their time. Only a sample is timed: nearly every message while traffic is
/// light, and few of them under load.
struct Latencies {
  /// From the connection's worker taking a message until it is sent or, if lossless, acknowledged.
  Histogram send;
  /// From a header's arrival until dispatch: throttles, the sections' transfer, and the queue.
  Histogram receive;
  /// Within ms_dispatch() or ms_fast_dispatch().
  Histogram handler;
};

/// A stack of `ms_async_auto_stacks` that `async+auto` passed over for one connection.
struct SkippedStack {
  std::string stack;  ///< Its name in the list, such as `rdma`.
  std::string reason;
};

struct ConnectionStats {
  uint64_t id = 0;    ///< Unique within the messenger, and fixed for the connection's life.
  size_t worker = 0;  ///< Its owner, as an index into MessengerStats::workers.
  Counters counters;
  Latencies latencies;
  uint64_t send_queue_bytes = 0;
  uint64_t dispatch_queue_bytes = 0;
  /// Bytes are waiting because the socket takes no more for now; see Counters::send_stalls.
  bool send_stalled = false;
  /// Why the connection is not reading: the name of the option or Policy field whose limit is
  /// reached, or `paused` after pause_delivery(). Empty while it reads.
  std::string waiting_for;
};

/// A counter or gauge that a stack defines for itself. It appears in the JSON, in `msgr stats`, and
/// to Prometheus as `msgr_stack_NAME`, or `msgr_stack_NAME_total` for a counter.
struct StackMetric {
  enum class Kind {
    counter,  ///< A total that only grows.
    gauge,    ///< A level that rises and falls.
  };

  /// Such as `unix_dials`: begin with the stack's name, use only a-z, 0-9 and `_`, and leave out
  /// `_total`. A malformed or repeated name, or an empty `help`, makes Messenger::create() fail.
  /// If such a metric turns up only later, it is left out of the text.
  std::string name{};
  std::string help{};
  Kind kind = Kind::counter;
  uint64_t value = 0;
};

/// The figures of a whole stack. Messengers that share workers share the stack, and report the
/// same.
struct MSGR_API StackStats {
  /// For a stack that is made of others. Metrics of the same name and kind are summed.
  StackStats& operator+=(const StackStats& other);

  uint64_t copied_bytes = 0;
  uint64_t pinned_bytes = 0;
  uint64_t quarantined_bytes = 0;  ///< Never reused, as a failed device might still touch them.
  uint64_t credit_stalls = 0;      ///< How often a sender waited for the receiver's credit.
  uint64_t queue_pairs = 0;        ///< One for each RDMA connection.
  std::vector<StackMetric> metrics{};
  uint64_t bulk_queue_pairs = 0;  ///< Besides those, one for each direction that has bulk data.
};

/// The sums over one messenger's connections on one worker, closed ones included.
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
