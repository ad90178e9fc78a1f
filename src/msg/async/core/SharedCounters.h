#pragma once

#include <atomic>

#include "msg/Stats.h"
#include "msg/stats/Fields.h"

namespace msgr {

using Counter = uint64_t Counters::*;

/// Counters with one writer at a time, which needs no locked instruction, and any reader.
class SharedCounters {
 public:
  void add(Counter counter, uint64_t amount) {
    const std::atomic_ref value(values_.*counter);
    value.store(value.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  void add_to(Counters& total) const {
    for (const auto& field : monitoring::kCounterFields) {
      total.*field.member += std::atomic_ref(values_.*field.member).load(std::memory_order_relaxed);
    }
  }

 private:
  mutable Counters values_;
};

}  // namespace msgr
