#pragma once

#include <cstddef>
#include <cstdint>

#include "msg/Time.h"

namespace msgr::uring {

/// Where long sends go without a copy. The first two end when the kernel reports that it made one.
enum class ZeroCopy : uint8_t { to_other_hosts, to_any_host, always };

/// Sizes and thresholds. They are not options: only tests change them, to reach the rare paths.
struct Tuning {
  unsigned submission_entries = 256;
  unsigned completion_entries = 4096;
  /// A power of two. Each socket with a request waiting takes one, however short the request.
  unsigned buffers = 1024;
  size_t buffer_bytes = size_t{4} << 10U;
  /// Uses the ring however few sockets are busy.
  bool always_batch = false;
  /// A multishot receive begins after this many reads in a row that would have suited it.
  unsigned reads_before_multishot = 2;
  /// A longer send costs more by growing cold until the end of the turn than its system call does.
  size_t most_batched_send_bytes = size_t{2} << 10U;
  /// Below this size, pinning the pages and hearing of their release costs more than a copy.
  size_t least_zero_copy_bytes = size_t{64} << 10U;
  ZeroCopy zero_copy = ZeroCopy::to_other_hosts;
  /// How long a closed socket may go on sending from lent memory before it is reset.
  Duration linger = std::chrono::seconds(1);
};

}  // namespace msgr::uring
