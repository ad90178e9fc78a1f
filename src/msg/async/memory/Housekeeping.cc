#include "msg/async/memory/Housekeeping.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>

#include "msg/async/memory/BlockCache.h"
#include "msg/os/Heap.h"

namespace msgr {

bool TrimSchedule::is_due(size_t freed_bytes) {
  constexpr size_t kWorthwhileBytes = size_t{4} << 20U;
  constexpr unsigned kLongestWaitIntervals = 10;
  untrimmed_bytes_ += freed_bytes;
  peak_bytes_ = std::max(peak_bytes_, freed_bytes);
  if (untrimmed_bytes_ < kWorthwhileBytes ||
      (freed_bytes > peak_bytes_ / 4 && ++intervals_waited_ < kLongestWaitIntervals)) {
    return false;
  }
  *this = {};
  return true;
}

void release_idle_memory(TimePoint now) {
  // Far longer than the work takes. A child that is forked in the middle of it waits this out.
  constexpr std::chrono::minutes kTurn{1};
  static std::atomic<TimePoint> next_due{TimePoint()};
  static TrimSchedule schedule;  // Belongs to whoever has the turn.
  TimePoint due = next_due;
  if (now < due || !next_due.compare_exchange_strong(due, now + kTurn)) {
    return;
  }
  BlockCache::age_all();
  if (schedule.is_due(FreedBytes::take())) {
    malloc_trim(0);
  }
  next_due = now + kHousekeepingInterval * 9 / 10;
}

}  // namespace msgr
