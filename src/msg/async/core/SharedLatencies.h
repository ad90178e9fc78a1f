#pragma once

#include <array>
#include <atomic>

#include "msg/Stats.h"

namespace msgr {

using Latency = Histogram Latencies::*;

/// Histograms that any thread may write and read, with no lock.
class SharedLatencies {
 public:
  void record(Latency latency, Duration duration) {
    Shared& histogram = histograms_[index_of(latency)];
    histogram.counts[Histogram::bucket_of(duration)].fetch_add(1, std::memory_order_relaxed);
    histogram.sum.fetch_add(duration.count(), std::memory_order_relaxed);
  }

  void add_to(Latencies& total) const {
    for (const Latency latency : kAll) {
      const Shared& histogram = histograms_[index_of(latency)];
      for (size_t i = 0; i < Histogram::kBuckets; ++i) {
        (total.*latency).counts[i] += histogram.counts[i].load(std::memory_order_relaxed);
      }
      (total.*latency).sum += Duration(histogram.sum.load(std::memory_order_relaxed));
    }
  }

 private:
  static constexpr std::array kAll = {&Latencies::send, &Latencies::receive, &Latencies::handler};
  static_assert(sizeof(Latencies) == kAll.size() * sizeof(Histogram));

  struct Shared {
    std::array<std::atomic<uint64_t>, Histogram::kBuckets> counts{};
    std::atomic<Duration::rep> sum = 0;
  };

  static size_t index_of(Latency latency) {
    return latency == kAll[0] ? 0 : latency == kAll[1] ? 1 : 2;
  }

  std::array<Shared, kAll.size()> histograms_;
};

}  // namespace msgr
