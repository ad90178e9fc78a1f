#pragma once

#include <cstddef>

#include "msg/Time.h"

namespace msgr::uring {

/// Sizes and thresholds. They are no options: only tests change them, to reach the rare paths.
struct Tuning {
  unsigned submission_entries = 256;
  unsigned completion_entries = 4096;
  /// A power of two. Each socket with a request waiting takes one, however short the request.
  unsigned buffers = 1024;
  size_t buffer_bytes = size_t{8} << 10U;
  /// A socket uses the provided buffers once it has had this many short reads in a row.
  unsigned short_reads_before_multishot = 8;
  /// From this size on, the system call is too small a part of a send for batching to matter.
  size_t least_direct_send_bytes = size_t{32} << 10U;
  /// Below this size, pinning the pages and hearing of their release costs more than a copy.
  size_t least_zero_copy_bytes = size_t{64} << 10U;
  /// Sends without a copy even where the kernel then makes one itself, as on loopback.
  bool always_zero_copy = false;
  /// How long a closed socket may go on sending from lent memory before it is reset.
  Duration linger = std::chrono::seconds(1);
};

}  // namespace msgr::uring
