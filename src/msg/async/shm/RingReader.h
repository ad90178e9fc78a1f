#pragma once

#include "msg/async/shm/Layout.h"

namespace msgr::shm {

/// The reading end of a ring. It makes no system call. Whatever the writer does, it points only
/// within the ring.
class RingReader {
 public:
  enum class Next { nothing, bytes, offer, end, malformed };

  explicit RingReader(const Ring& ring) : ring_(ring) {}

  /// What comes next. Once it is something, the answer stays until take() has used it up.
  Next peek() {
    if (next_ == Next::nothing) {
      if (const RecordHeader header = ring_.header_at(position_).load();
          header.kind != RecordKind::none) {
        open_record(header);
      }
    }
    return next_;
  }
  /// The rest of a record of bytes. They can still change, so copy them before any other use.
  Bytes shared_bytes() const { return {ring_.bytes.data() + rest_.address, rest_.size}; }
  /// The rest of an offer.
  const Offer& offer() const { return rest_; }
  /// The first `size` of those bytes have been copied.
  void take(size_t size) {
    rest_ = {rest_.address + size, rest_.size - size};
    if (rest_.size == 0) {
      next_ = Next::nothing;
      advance_to(record_end_);
    }
  }

  /// Whether the writer must be woken for what was taken. It says so once for each sleep.
  bool take_wake_request() { return std::exchange(wakes_writer_, false); }
  /// Asks for the doorbell at the next record, or withdraws that. Then peek() once more.
  void set_asleep(bool asleep) { ring_.control->reader_asleep.store(asleep ? 1 : 0); }

 private:
  void open_record(RecordHeader header);
  void advance_to(uint64_t position);

  const Ring ring_;
  uint64_t position_ = 0;
  uint64_t record_end_ = 0;
  Next next_ = Next::nothing;
  /// For a record of bytes, the address is an offset in the ring.
  Offer rest_{};
  bool wakes_writer_ = false;
};

}  // namespace msgr::shm
