#pragma once

// Messenger::stats() and Connection::stats() as text. docs/monitoring.md describes the formats,
// and the option `ms_admin_socket`, which serves them with no code at all.

#include <string>
#include <vector>

#include "msg/Messenger.h"

namespace msgr {

struct MonitoringOptions {
  /// How many connections of each messenger are listed: first those that are held up, then those
  /// with the longest queues, then the busiest. The totals always cover them all.
  size_t max_connections = 100;
};

// Any thread may call these, and they wait for no worker or dispatcher. No messenger may be null.
// Each is labelled with its index in the list, so pass them in the same order every time.

/// One line of JSON.
MSGR_API std::string stats_as_json(const std::vector<const Messenger*>& messengers,
                                   const MonitoringOptions& options = {});
/// One page in Prometheus's text format.
MSGR_API std::string stats_as_prometheus(const std::vector<const Messenger*>& messengers,
                                         const MonitoringOptions& options = {});

}  // namespace msgr
