#pragma once

// What is read from a messenger in one go, and its two forms as text.

#include <span>

#include "msg/Monitoring.h"

namespace msgr::monitoring {

/// Each connection has some 70 series.
inline constexpr size_t kMaxPrometheusConnections = 1000;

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
  std::vector<ConnectionSnapshot> connections{};
  size_t omitted_connections = 0;
  /// For each worker, how long a probe has waited for it. Empty if there are no probes.
  std::vector<Duration> unresponsive{};
  /// Where /metrics is served. Only the admin socket knows it.
  std::string metrics_address{};
};

Snapshot take_snapshot(const Messenger& messenger, size_t number, const MonitoringOptions& options);

/// Removes the metrics that would corrupt a page, and returns what was wrong with the last of them.
Error drop_invalid_metrics(std::vector<StackMetric>& metrics);

std::string json_text(std::span<const Snapshot> snapshots);
std::string prometheus_text(std::span<const Snapshot> snapshots);

/// The options and stacks that a daemon knows, for `msgr config`. It has no option's value, as an
/// application's may be secret.
std::string options_json(const OptionTable& table, std::span<const std::string> stack_types);

/// Any bytes as a quoted string that is valid both in JSON and as a Prometheus label's value.
std::string in_quotes(std::string_view text, size_t max_bytes = 512);

inline double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace msgr::monitoring
