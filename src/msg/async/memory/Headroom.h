#pragma once

// Peers choose how much the messenger allocates, and must not be able to take the memory that
// closing and logging need. So whatever they cause is refused while some is still left.

#include <cstddef>

namespace msgr {

/// What must be left after a large section, and after a socket or a small message. The gap keeps
/// clients served while other peers announce more than fits.
inline constexpr size_t kHeadroomForLargeBytes = size_t{32} << 20U;
inline constexpr size_t kHeadroomForSmallBytes = size_t{16} << 20U;

/// Whether the process could allocate that much more. Without limits, it costs two system calls.
bool has_headroom(size_t bytes);

/// Asks has_headroom() once for many small allocations. It belongs to one thread.
class HeadroomMeter {
 public:
  /// Whether about `bytes` may be allocated.
  bool allows(size_t bytes) {
    // When memory is short, the allocator may map a page for each block.
    unchecked_bytes_ += bytes + kBlockOverheadBytes;
    if (unchecked_bytes_ >= kBytesPerCheck && check()) {
      unchecked_bytes_ = 0;
    }
    return unchecked_bytes_ < kBytesPerCheck;
  }

 private:
  static constexpr size_t kBlockOverheadBytes = 4096;
  static constexpr size_t kBytesPerCheck = size_t{4} << 20U;

  static bool check();

  size_t unchecked_bytes_ = 0;
};

}  // namespace msgr
