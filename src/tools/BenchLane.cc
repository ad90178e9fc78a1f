#include "tools/BenchLane.h"

namespace msgr::tool {
namespace {

/// Enough for a steady 99th percentile, and few enough that reading the clock costs nothing.
constexpr uint64_t kTimedOperations = 20000;

}  // namespace

BenchLane::BenchLane(Client& client, const BenchPlan& plan, uint64_t count)
    : client_(client),
      plan_(plan),
      count_(count),
      // Odd, so that the sample does not keep to the same places in batches of a power of two.
      stride_((plan.count / kTimedOperations) | 1U),
      begin_times_(count / stride_ + 1) {
  latencies_.reserve(begin_times_.size());
}

void BenchLane::note_completed() {
  const uint64_t number = completed_.load(std::memory_order_relaxed);
  if (number == latencies_.size() * stride_) {
    latencies_.push_back(std::chrono::steady_clock::now() - begin_times_[latencies_.size()]);
  }
  completed_.store(number + 1, std::memory_order_release);
  if (number + 1 == count_) {
    finished_at_ = std::chrono::steady_clock::now();
    client_.wake();
  }
}

Buffer BenchLane::payload_of(uint64_t number) const {
  constexpr uint64_t kOddStep = 4099;
  return plan_.verify ? payload_.slice(number * kOddStep % kVerifySpareBytes, plan_.size)
                      : payload_;
}

}  // namespace msgr::tool
