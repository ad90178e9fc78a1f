#include "msg/async/rdma/bulk/StepPlanner.h"

#include <algorithm>

#include "msg/async/rdma/queues/SendQueue.h"

namespace msgr::rdma {
namespace {

/// A buffer of this size is a piece by itself. Smaller regions would crowd the card's cache.
constexpr size_t kLargeBufferBytes = size_t{16} << 10U;
/// A shorter run between large buffers is likely to be framing, which the reader needs early.
constexpr size_t kMinPieceBytes = 256;

}  // namespace

void StepPlanner::mark_section(uint64_t offset, size_t size) {
  if (size > 0 && size <= UINT32_MAX && (marks_.empty() || offset > marks_.back().offset)) {
    marks_.push_back({offset, size});
  }
}

size_t StepPlanner::bytes_before_bulk(size_t waiting, bool busy) {
  while (!marks_.empty() && marks_.front().offset < offset_) {
    marks_.pop_front();
  }
  if (offset_ < bulk_until_) {
    return 0;
  }
  const size_t unmarked =
      marks_.empty() ? waiting : std::min<uint64_t>(waiting, marks_.front().offset - offset_);
  if (unmarked >= limits_.threshold_bytes) {
    bulk_until_ = offset_ + unmarked;
    in_section_ = false;
    return 0;
  }
  if (unmarked == waiting) {
    return waiting;
  }
  const uint64_t backlog =
      std::max<uint64_t>(waiting, marks_.back().offset + marks_.back().size - offset_);
  return busy || backlog >= limits_.threshold_bytes ? unmarked : waiting;
}

StepPlanner::Cut StepPlanner::cut_piece(const BufferList& bytes) const {
  const size_t most = std::min<uint64_t>(bulk_until_ - offset_, limits_.piece_bytes);
  // Within a section even a page is sent from where it lies, since the receiver copies none.
  const size_t least_direct = in_section_ ? kMinDirectBytes : kLargeBufferBytes;
  const auto may_go_direct = [&](const Buffer& buffer) {
    return buffer.size() >= least_direct && buffer.registration() != nullptr &&
           buffer.registration()->range().size() >= kLargeBufferBytes;
  };
  const Buffer& first = bytes.buffers().front();
  if (ibv_mr* region = may_go_direct(first) ? pin_(first) : nullptr) {
    return {std::min(first.size(), most), region};
  }
  const size_t most_staged = std::min(most, kMaxStagedBytes);
  size_t size = first.size();
  for (const Buffer& next : bytes.buffers().subspan(1)) {
    if (size >= most_staged || next.size() >= kLargeBufferBytes ||
        (may_go_direct(next) && !may_go_direct(first))) {
      break;
    }
    size += next.size();
  }
  return {std::min(size, most_staged), nullptr};
}

PiecesStep StepPlanner::plan(BufferList& bytes, size_t budget_bytes,
                             boost::container::deque<BulkPiece>& pieces) {
  using Kind = PiecesStep::Entry::Kind;
  PiecesStep step;
  size_t bulk_bytes = 0;
  const auto add = [&](Kind kind, size_t size) {
    step.entries.push_back({kind, static_cast<uint32_t>(size)});
  };
  const auto add_inline = [&](size_t size) {
    const bool fits = step.bytes.size() + size <= inline_room();
    if (fits) {
      add(Kind::bytes, size);
      step.bytes.append(bytes.take_front(size));
      offset_ += size;
    }
    return fits;
  };

  while (!bytes.empty() && step.entries.size() + 2 <= PiecesStep::kMaxEntries) {
    if (const size_t plain = bytes_before_bulk(bytes.size(), true); plain > 0) {
      if (!add_inline(plain)) {
        break;
      }
      continue;
    }
    if (bulk_bytes >= budget_bytes) {
      break;
    }
    if (offset_ >= bulk_until_) {
      add(Kind::section, marks_.front().size);
      bulk_until_ = offset_ + marks_.front().size;
      in_section_ = true;
    }
    const Cut cut = cut_piece(bytes);
    if (cut.size >= kMinPieceBytes || !add_inline(cut.size)) {
      add(Kind::piece, cut.size);
      pieces.push_back({bytes.take_front(cut.size), cut.region});
      offset_ += cut.size;
      bulk_bytes += cut.size;
    }
  }
  return step;
}

}  // namespace msgr::rdma
