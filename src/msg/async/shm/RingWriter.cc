#include "msg/async/shm/RingWriter.h"

namespace msgr::shm {

MutableBytes RingWriter::reserve(size_t wanted) {
  const size_t record = record_bytes(wanted);
  if (ring_.offset_of(written_) + record >= extent_) {
    stay_within_extent(record);
  }
  if (free_bytes() < record) {
    consumed();
    if (free_bytes() < record) {
      widen();
    }
  }
  const size_t room = std::min(free_bytes(), ring_.bytes.size() - ring_.offset_of(written_));
  if (room == 0 || broken_) {
    return {};
  }
  return {ring_.payload_at(written_), std::min(wanted, room - sizeof(RecordHeader))};
}

// Wraps early if the reader has left enough of the front, and otherwise goes on into new pages.
void RingWriter::stay_within_extent(size_t record) {
  const size_t offset = ring_.offset_of(written_);
  for (; extent_ < ring_.bytes.size() && offset + record >= extent_; widen()) {
    if (record < extent_ / 2 && consumed() >= written_ - offset + extent_ / 2) {
      publish({0, RecordKind::wrap}, ring_.next_lap(written_));
      return;
    }
  }
}

// One line stays free, for the header that follows the record.
size_t RingWriter::free_bytes() const {
  return consumed_ + ring_.bytes.size() - kRecordAlignment - written_;
}

void RingWriter::commit(RecordKind kind, size_t payload_bytes) {
  record_order.release();
  if (kind == RecordKind::end) {
    ring_.header_at(written_).store({0, kind});
    return;
  }
  recent_bytes_ += payload_bytes;
  publish({static_cast<uint32_t>(payload_bytes), kind}, written_ + record_bytes(payload_bytes));
}

void RingWriter::publish(RecordHeader header, uint64_t next_position) {
  // Or the reader would take what an earlier lap left there for a record.
  ring_.header_at(next_position).store({}, std::memory_order_relaxed);
  // Sequentially consistent, like the flags: either the reader sees this, or we see that it sleeps.
  ring_.header_at(written_).store(header);
  written_ = next_position;
}

uint64_t RingWriter::consumed() {
  const uint64_t claimed = ring_.control->consumed.load();
  if (claimed < consumed_ || claimed > written_ || claimed % kRecordAlignment != 0) {
    broken_ = true;
  } else {
    consumed_ = claimed;
  }
  return consumed_;
}

std::optional<std::array<MutableBytes, 2>> RingWriter::narrow_if_quiet() {
  if (std::exchange(recent_bytes_, 0) >= extent_ || consumed() != written_) {
    return std::nullopt;
  }
  extent_ = kLeastExtentBytes;
  // The next header stays, since the stream may end at any time.
  const size_t offset = ring_.offset_of(written_);
  return {{ring_.bytes.first(std::max(offset, extent_)).subspan(extent_),
           ring_.bytes.subspan(std::max(offset + kRecordAlignment, extent_))}};
}

}  // namespace msgr::shm
