#pragma once

// The figures that are exported, under the names that JSON and Prometheus share.

#include <array>
#include <string_view>

#include "msg/Stats.h"

namespace msgr::monitoring {

template <typename Owner, typename Value = uint64_t>
struct Field {
  std::string_view name;
  Value Owner::* member;
  std::string_view help;
  bool only_grows = false;
};

// clang-format off
inline constexpr auto kCounterFields = std::to_array<Field<Counters>>({
    {"messages_sent", &Counters::messages_sent, "Messages written to a socket, replays included.", true},
    {"messages_received", &Counters::messages_received, "Messages received.", true},
    {"bytes_sent", &Counters::bytes_sent, "Bytes in the sections of messages sent.", true},
    {"bytes_received", &Counters::bytes_received, "Bytes in the sections of messages received.", true},
    {"copied_bytes", &Counters::copied_bytes, "Section bytes that the CPU copied outside the kernel.", true},
    {"messages_replayed", &Counters::messages_replayed, "Messages sent again after a reconnect.", true},
    {"duplicates_dropped", &Counters::duplicates_dropped, "Messages that had arrived before.", true},
    {"faults", &Counters::faults, "Sockets lost and dials failed.", true},
    {"reconnects", &Counters::reconnects, "Sessions resumed on a new socket.", true},
    {"peer_restarts", &Counters::peer_restarts, "Sessions that the peer no longer knew.", true},
    {"connection_throttle_stalls", &Counters::connection_throttle_stalls,
     "Times that a connection's own throttle stopped reading.", true},
    {"type_throttle_stalls", &Counters::type_throttle_stalls,
     "Times that the throttle for a type of peer stopped reading.", true},
    {"dispatch_throttle_stalls", &Counters::dispatch_throttle_stalls,
     "Times that ms_dispatch_throttle_bytes stopped reading.", true},
    {"receive_budget_stalls", &Counters::receive_budget_stalls,
     "Times that ms_receive_budget_bytes stopped reading.", true},
    {"send_stalls", &Counters::send_stalls, "Times that a socket would take no more.", true},
});
static_assert(sizeof(Counters) == kCounterFields.size() * sizeof(uint64_t));

inline constexpr auto kLatencyFields = std::to_array<Field<Latencies, Histogram>>({
    {"send", &Latencies::send, "From queueing a message until it is sent or, if lossless, acknowledged; a sample."},
    {"receive", &Latencies::receive, "From a header's arrival until dispatch; a sample."},
    {"handler", &Latencies::handler, "Within ms_dispatch or ms_fast_dispatch; a sample."},
});
static_assert(sizeof(Latencies) == kLatencyFields.size() * sizeof(Histogram));

inline constexpr auto kStackFields = std::to_array<Field<StackStats>>({
    {"copied_bytes", &StackStats::copied_bytes, "Bytes that the stack copied.", true},
    {"pinned_bytes", &StackStats::pinned_bytes, "Memory that is registered with a device."},
    {"quarantined_bytes", &StackStats::quarantined_bytes, "Memory that a failed device might still touch."},
    {"credit_stalls", &StackStats::credit_stalls, "Times that a sender waited for the receiver's credit.", true},
    {"queue_pairs", &StackStats::queue_pairs, "RDMA queue pairs."},
    {"bulk_queue_pairs", &StackStats::bulk_queue_pairs, "Further queue pairs, for bulk data."},
});
static_assert(sizeof(StackStats) == kStackFields.size() * sizeof(uint64_t) + sizeof(decltype(StackStats::metrics)));

inline constexpr auto kMessengerFields = std::to_array<Field<MessengerStats>>({
    {"open_connections", &MessengerStats::connections, "Connections that are not closed."},
    {"handshakes", &MessengerStats::handshakes, "Accepted sockets that are not connections yet."},
    {"standby_sessions", &MessengerStats::standby_sessions, "Lossless sessions that have no socket."},
    {"send_queue_bytes", &MessengerStats::send_queue_bytes, "What is unsent or unacknowledged."},
    {"dispatch_queue_bytes", &MessengerStats::dispatch_queue_bytes, "What awaits queued dispatch and is not paused."},
    {"dispatch_queue_messages", &MessengerStats::dispatch_queue_messages, "Messages that await queued dispatch."},
});

inline constexpr auto kConnectionFields = std::to_array<Field<ConnectionStats>>({
    {"send_queue_bytes", &ConnectionStats::send_queue_bytes, "What is unsent or unacknowledged."},
    {"dispatch_queue_bytes", &ConnectionStats::dispatch_queue_bytes, "What awaits queued dispatch."},
});
// clang-format on

}  // namespace msgr::monitoring
