#include "msg/async/shm/RingReader.h"

#include <cstring>

namespace msgr::shm {

void RingReader::open_record(RecordHeader header) {
  if (header.kind == RecordKind::wrap && ring_.offset_of(position_) != 0) {
    advance_to(ring_.next_lap(position_));
    header = ring_.header_at(position_).load();
  }
  record_order.acquire();
  const size_t offset = ring_.offset_of(position_);
  const size_t size = header.payload_bytes;
  record_end_ = position_ + record_bytes(size);
  if (header.kind == RecordKind::none) {
    next_ = Next::nothing;
  } else if (header.kind == RecordKind::end) {
    next_ = Next::end;
  } else if (header.kind == RecordKind::bytes && size > 0 &&
             record_bytes(size) <= ring_.bytes.size() - offset) {
    next_ = Next::bytes;
    rest_ = {offset + sizeof header, size};
    __builtin_prefetch(ring_.at(record_end_));
  } else if (header.kind == RecordKind::offer && size == sizeof(Offer)) {
    std::memcpy(&rest_, ring_.payload_at(position_), sizeof rest_);
    next_ = rest_.size > 0 ? Next::offer : Next::malformed;
  } else {
    next_ = Next::malformed;
  }
}

void RingReader::advance_to(uint64_t position) {
  position_ = position;
  // Sequentially consistent, like the flags: either the writer sees this, or we see that it sleeps.
  ring_.control->consumed.store(position);
  if (const uint64_t wanted = ring_.control->wake_writer_at.load();
      wanted != 0 && wanted <= position) {
    wakes_writer_ |= ring_.control->wake_writer_at.exchange(0) != 0;
  }
}

}  // namespace msgr::shm
