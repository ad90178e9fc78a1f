#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "msg/async/shm/Layout.h"

namespace msgr::shm {

/// The writing end of a ring. It makes no system call, and believes nothing that it reads back.
///
/// It uses only the front of the ring, its *extent*, and widens that when the reader falls behind.
/// So light traffic touches few pages, and finds them in the cache.
class RingWriter {
 public:
  static constexpr size_t kLeastExtentBytes = size_t{16} << 10U;

  explicit RingWriter(const Ring& ring) : ring_(ring) {}

  /// Room for the payload of the next record: `wanted` bytes, or fewer but at least an Offer's.
  /// Empty if the ring is full or is_broken().
  MutableBytes reserve(size_t wanted);
  /// Shows the record to the reader. RecordKind::end needs no reserve().
  void commit(RecordKind kind, size_t payload_bytes);
  /// After commit(): whether the reader must be woken. It says so once for each sleep.
  bool take_wake_request() {
    return ring_.control->reader_asleep.load() != 0 &&
           ring_.control->reader_asleep.exchange(0) != 0;
  }

  uint64_t written() const { return written_; }
  /// Looks how far the reader has come.
  uint64_t consumed();
  /// After reserve() found the ring full: the position at which it is worth trying again.
  uint64_t resume_position() const {
    return std::min(written_, consumed_ + ring_.bytes.size() / 4);
  }
  /// Asks for the doorbell once the reader reaches `position`; 0 withdraws that.
  void wake_at(uint64_t position) { ring_.control->wake_writer_at.store(position); }
  /// The reader has claimed a position that it cannot have reached.
  bool is_broken() const { return broken_; }

  bool is_widened() const { return extent_ > kLeastExtentBytes; }
  /// Call it at intervals. If the last one was quiet, it goes back to the least extent, and returns
  /// the bytes whose pages may be released before the next reserve().
  std::optional<std::array<MutableBytes, 2>> narrow_if_quiet();

 private:
  void stay_within_extent(size_t record);
  void widen() { extent_ = std::min(2 * extent_, ring_.bytes.size()); }
  size_t free_bytes() const;
  void publish(RecordHeader header, uint64_t next_position);

  const Ring ring_;
  /// The header at this position is ours, and is zero.
  uint64_t written_ = 0;
  uint64_t consumed_ = 0;
  size_t extent_ = kLeastExtentBytes;
  uint64_t recent_bytes_ = 0;
  bool broken_ = false;
};

}  // namespace msgr::shm
