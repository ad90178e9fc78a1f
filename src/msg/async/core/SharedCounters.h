#pragma once

#include <array>
#include <atomic>

#include "msg/Stats.h"

namespace msgr {

using Counter = uint64_t Counters::*;

inline constexpr std::array kAllCounters = {&Counters::messages_sent,
                                            &Counters::messages_received,
                                            &Counters::bytes_sent,
                                            &Counters::bytes_received,
                                            &Counters::copied_bytes,
                                            &Counters::messages_replayed,
                                            &Counters::duplicates_dropped,
                                            &Counters::faults,
                                            &Counters::reconnects,
                                            &Counters::peer_restarts,
                                            &Counters::connection_throttle_stalls,
                                            &Counters::type_throttle_stalls,
                                            &Counters::dispatch_throttle_stalls,
                                            &Counters::receive_budget_stalls,
                                            &Counters::send_stalls};
static_assert(sizeof(Counters) == kAllCounters.size() * sizeof(uint64_t));

/// Counters with one writer at a time, which needs no locked instruction, and any reader.
class SharedCounters {
 public:
  void add(Counter counter, uint64_t amount) {
    const std::atomic_ref value(values_.*counter);
    value.store(value.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  void add_to(Counters& total) const {
    for (const Counter counter : kAllCounters) {
      total.*counter += std::atomic_ref(values_.*counter).load(std::memory_order_relaxed);
    }
  }

 private:
  mutable Counters values_;
};

}  // namespace msgr
