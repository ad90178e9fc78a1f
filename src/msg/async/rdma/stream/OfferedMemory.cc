#include "msg/async/rdma/stream/OfferedMemory.h"

#include <cstring>

#include "msg/async/rdma/memory/KeyHistory.h"

namespace msgr::rdma {
namespace {

constexpr size_t kMaxOffers = 32;
constexpr size_t kMaxOfferBytes = size_t{4} << 20U;
constexpr size_t kMaxOfferedBytes = size_t{8} << 20U;
constexpr size_t kMaxStagedPieceBytes = size_t{256} << 10U;

}  // namespace

bool OfferedMemory::may_stage(size_t size) {
  if (permitted_bytes_ < size && !std::exchange(staging_requested_, true)) {
    flow_.raise(Header::staging_request);
    flow_.hurry();
  }
  return permitted_bytes_ >= size && staged_bytes_ + size <= context_.settings().staging_bytes;
}

void OfferedMemory::on_staging_permit() {
  permitted_bytes_ = context_.settings().staging_bytes;
  staging_requested_ = false;
  waiting_ = false;
}

// Nothing would wake the stream after a refill, so an offer that outruns the pool allocates.
Owned<ibv_mw> OfferedMemory::find_window() {
  Owned<ibv_mw> window = context_.windows().take();
  if (!window) {
    window.reset(ibv_alloc_mw(context_.device().domain(), IBV_MW_TYPE_2));
  }
  return window;
}

OfferedMemory::Outcome OfferedMemory::offer_front(const Buffer& piece, PullOffer& offer) {
  ibv_mr* region = context_.pin(piece);
  const bool staged = region == nullptr;
  const size_t size = std::min(
      piece.size(), staged ? std::min(kMaxStagedPieceBytes, context_.settings().staging_bytes / 2)
                           : kMaxOfferBytes);
  waiting_ = offers_.size() == kMaxOffers || offered_bytes_ >= kMaxOfferedBytes ||
             (staged && !may_stage(size));
  waiting_to_bind_ = !queue_.may_bind();
  if (waiting_ || waiting_to_bind_) {
    return Outcome::wait;
  }
  std::optional<Pinned> source =
      staged ? context_.allocate_staging(size) : Pinned{piece.slice(0, size), region};
  Owned<ibv_mw> window = source ? find_window() : nullptr;
  if (!window) {
    return Outcome::send_instead;
  }
  if (staged) {
    std::memcpy(source->buffer.data(), piece.data(), size);
    context_.tallies().copied_bytes.add(size);
    staged_bytes_ += size;
    permitted_bytes_ -= size;
    // More is likely to follow, and the permit can come with the report that this piece is done.
    flow_.raise(Header::staging_request);
    staging_requested_ = true;
  }

  offer = {address_of(source->buffer.data()), KeyHistory::next_offer_key(window->rkey),
           static_cast<uint32_t>(size)};
  queue_.bind(window.get(), offer.key, *source, IBV_ACCESS_REMOTE_READ, SendQueue::Purpose::none);
  offered_bytes_ += size;
  offers_.push_back(
      {std::move(source->buffer), std::move(window), offer.key, flow_.steps_sent(), staged});
  return Outcome::made;
}

void OfferedMemory::invalidate_finished() {
  while (awaits_peer() && offers_[invalidating_].step < flow_.steps_confirmed() &&
         queue_.room() > 0) {
    queue_.invalidate(offers_[invalidating_++].key, SendQueue::Purpose::invalidate);
  }
  queue_.flush();
}

void OfferedMemory::on_invalidated() {
  Offered done = std::move(offers_.front());
  offers_.erase(offers_.begin());
  --invalidating_;
  offered_bytes_ -= done.memory.size();
  staged_bytes_ -= done.staged ? done.memory.size() : 0;
  done.window->rkey = done.key;  // For a window of type 2, that is the caller's job.
  context_.windows().give_back(std::move(done.window));
  waiting_ = false;
}

void OfferedMemory::free_all_windows(std::vector<Buffer>& buffers) {
  for (Offered& offered : std::exchange(offers_, {})) {
    buffers.push_back(std::move(offered.memory));
  }
  invalidating_ = 0;
}

}  // namespace msgr::rdma
