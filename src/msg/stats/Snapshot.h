#pragma once

// What is read from a messenger in one go, and its two forms as text.

#include <span>

#include "msg/Monitoring.h"

namespace msgr::monitoring {

struct ConnectionSnapshot {
  ConnectionState state;
  ConnectionInfo info;
  ConnectionStats stats;
  Error last_error;
};

struct Snapshot {
  size_t number = 0;  ///< Tells the messengers of one page apart.
  EntityName name;
  AddressList addresses;
  MessengerStats stats;
  std::vector<ConnectionSnapshot> connections;
  size_t omitted_connections = 0;
  /// For each worker, how long it has left a probe unanswered. Empty if nobody probes.
  std::vector<Duration> unresponsive;
};

Snapshot take_snapshot(const Messenger& messenger, size_t number, const MonitoringOptions& options);

std::string json_text(std::span<const Snapshot> snapshots);
std::string prometheus_text(std::span<const Snapshot> snapshots);

/// Any bytes as a string in quotes, of bounded length, that is right in JSON and as a label's
/// value.
std::string in_quotes(std::string_view text);

inline double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace msgr::monitoring
