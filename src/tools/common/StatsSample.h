#pragma once

// What `msgr stats` takes from an admin socket's JSON for its table. The texts are printable().

#include <string>
#include <vector>

#include "msg/Stats.h"

namespace msgr::tool {

struct ConnectionSample {
  std::string state;
  std::string peer;
  std::string address;
  std::string stack;
  std::string stack_reason;
  std::string last_error;
  bool lossy = true;
  ConnectionStats stats;
};

struct MessengerSample {
  size_t number = 0;
  std::string name;
  std::string addresses;
  MessengerStats stats;
  /// For each worker, how long it has not answered.
  std::vector<Duration> unresponsive;
  std::vector<ConnectionSample> connections;
  size_t omitted_connections = 0;
};

/// What has been added since `before`. If the total fell, the daemon restarted and began from 0.
inline uint64_t growth(uint64_t now, uint64_t before) { return now >= before ? now - before : now; }

inline Histogram growth(const Histogram& now, const Histogram& before) {
  Histogram added = now;
  if (now.count() >= before.count() && now.sum >= before.sum) {
    for (size_t i = 0; i < Histogram::kBuckets; ++i) {
      added.counts[i] = growth(now.counts[i], before.counts[i]);
    }
    added.sum -= before.sum;
  }
  return added;
}

}  // namespace msgr::tool
