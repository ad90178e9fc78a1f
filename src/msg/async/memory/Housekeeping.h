#pragma once

// Gives memory back to the system after a burst. The heap keeps what is freed below its top, so it
// has to be asked.

#include <cstddef>

#include "msg/Time.h"

namespace msgr {

inline constexpr Duration kHousekeepingInterval = std::chrono::seconds(1);

/// Decides when to trim the heap. Trimming takes time, and steady traffic needs the pages again at
/// once, so it waits until the freeing has died down, though not for ever.
class TrimSchedule {
 public:
  /// Called once an interval, with the bytes freed in it.
  bool is_due(size_t freed_bytes);

 private:
  size_t untrimmed_bytes_ = 0;
  size_t peak_bytes_ = 0;  // In one interval.
  unsigned intervals_waited_ = 0;
};

/// Every worker thread calls this once an interval, and one of them does the work for the process:
/// it frees the blocks that have long been idle, and trims the heap if that is due.
void release_idle_memory(TimePoint now);

}  // namespace msgr
