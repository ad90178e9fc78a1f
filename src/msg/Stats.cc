#include "msg/Stats.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace msgr {

Duration Histogram::upper_bound(size_t bucket) {
  return bucket + 1 < kBuckets ? std::chrono::microseconds(int64_t{1} << bucket) : Duration::max();
}

size_t Histogram::bucket_of(Duration duration) {
  if (duration <= upper_bound(0)) {
    return 0;
  }
  const auto microseconds = std::chrono::floor<std::chrono::microseconds>(duration - Duration(1));
  return std::min<size_t>(std::bit_width(static_cast<uint64_t>(microseconds.count())),
                          kBuckets - 1);
}

uint64_t Histogram::count() const {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

Duration Histogram::quantile(double fraction) const {
  double rank = std::clamp(fraction, 0.0, 1.0) * static_cast<double>(count());
  for (size_t bucket = 0; bucket < kBuckets; ++bucket) {
    const auto here = static_cast<double>(counts[bucket]);
    if (here > 0 && rank <= here) {
      const Duration low = bucket == 0 ? Duration() : upper_bound(bucket - 1);
      const Duration width = bucket + 1 < kBuckets ? upper_bound(bucket) - low : Duration();
      return low + std::chrono::duration_cast<Duration>(width * (rank / here));
    }
    rank -= here;
  }
  return {};
}

StackStats& StackStats::operator+=(const StackStats& other) {
  copied_bytes += other.copied_bytes;
  pinned_bytes += other.pinned_bytes;
  quarantined_bytes += other.quarantined_bytes;
  credit_stalls += other.credit_stalls;
  queue_pairs += other.queue_pairs;
  bulk_queue_pairs += other.bulk_queue_pairs;
  for (const StackMetric& metric : other.metrics) {
    const auto same = std::ranges::find(metrics, metric.name, &StackMetric::name);
    if (same != metrics.end() && same->kind == metric.kind) {
      same->value += metric.value;
    } else {
      metrics.push_back(metric);
    }
  }
  return *this;
}

}  // namespace msgr
