#include "tools/bench/BenchDriver.h"

namespace msgr::tool {
namespace {

/// Enough for a steady 99th percentile, and few enough that reading the clock costs nothing.
constexpr uint64_t kTimedOperations = 20000;

}  // namespace

BenchDriver::BenchDriver(Client& client, const BenchPlan& plan, uint64_t count)
    : client_(client),
      plan_(plan),
      count_(count),
      // Odd, so that the sample does not keep to the same places in batches of a power of two.
      stride_((plan.count / kTimedOperations) | 1U),
      begin_times_(count / stride_ + 1) {
  latencies_.reserve(begin_times_.size());
}

void BenchDriver::note_completed(uint64_t number) {
  if (given_up_) {
    return;
  }
  if (number % stride_ == 0) {
    latencies_.push_back(std::chrono::steady_clock::now() - begin_times_[number / stride_]);
  }
  completed_bytes_ += size_of(number);
  const uint64_t total = completed_.load(std::memory_order_relaxed) + 1;
  completed_.store(total, std::memory_order_release);
  if (total == count_) {
    finished_at_ = std::chrono::steady_clock::now();
    client_.wake();
  }
}

void BenchDriver::give_up(const Error& error) {
  given_up_ = true;
  const Error reason = connection_ ? connection_->last_error() : Error();
  client_.fail(error.code() == Errc::closed && reason ? reason : error);
}

size_t BenchDriver::offset_of(uint64_t number) const {
  constexpr uint64_t kOddStep = 4099;
  return plan_.verify ? number * kOddStep % kVerifySpareBytes : 0;
}

Buffer BenchDriver::payload_of(uint64_t number) const {
  return payload_.slice(offset_of(number), size_of(number));
}

}  // namespace msgr::tool
