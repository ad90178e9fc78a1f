#include "msg/async/rdma/stream/Offers.h"

#include <cstring>

namespace msgr::rdma {
namespace {

constexpr size_t kMaxOffers = 32;
constexpr size_t kMaxOfferBytes = size_t{4} << 20U;
constexpr size_t kMaxOfferedBytes = size_t{8} << 20U;
constexpr size_t kMaxStagedPieceBytes = size_t{256} << 10U;

}  // namespace

bool Offers::may_stage(size_t size) {
  if (asked_bytes_ < size && !std::exchange(wished_, true)) {
    flow_.raise(Header::wish);
    flow_.hurry();
  }
  return asked_bytes_ >= size && staged_bytes_ + size <= device_context_.settings().staging_bytes;
}

void Offers::on_ask() {
  asked_bytes_ = device_context_.settings().staging_bytes;
  wished_ = false;
  waiting_ = false;
}

bool Offers::find_window() {
  if (idle_windows_.empty()) {
    if (ibv_mw* window = ibv_alloc_mw(device_context_.device().domain(), IBV_MW_TYPE_2)) {
      idle_windows_.emplace_back(window);
    }
  }
  return !idle_windows_.empty();
}

Offers::Outcome Offers::make(const Buffer& piece, Offer& offer) {
  ibv_mr* region = device_context_.pin(piece);
  const bool staged = region == nullptr;
  const size_t size =
      std::min(piece.size(),
               staged ? std::min(kMaxStagedPieceBytes, device_context_.settings().staging_bytes / 2)
                      : kMaxOfferBytes);
  waiting_ = offered_.size() == kMaxOffers || offered_bytes_ >= kMaxOfferedBytes ||
             (staged && !may_stage(size));
  waiting_to_bind_ = !queue_.may_bind();
  if (waiting_ || waiting_to_bind_) {
    return Outcome::wait;
  }
  std::optional<Pinned> source =
      staged ? device_context_.allocate_pinned(size) : Pinned{piece.slice(0, size), region};
  if (!source || !find_window()) {
    return Outcome::send_instead;
  }
  if (staged) {
    std::memcpy(source->buffer.data(), piece.data(), size);
    device_context_.tallies().copied_bytes.add(size);
    staged_bytes_ += size;
    asked_bytes_ -= size;
    // More is likely to follow, and the answer can ride on the news that this piece is done.
    flow_.raise(Header::wish);
    wished_ = true;
  }

  Owned<ibv_mw> window = std::move(idle_windows_.back());
  idle_windows_.pop_back();
  offer = {address_of(source->buffer.data()), ibv_inc_rkey(window->rkey),
           static_cast<uint32_t>(size)};
  queue_.bind(window.get(), offer.key, *source, IBV_ACCESS_REMOTE_READ, SendQueue::Purpose::none);
  offered_bytes_ += size;
  offered_.push_back(
      {std::move(source->buffer), std::move(window), offer.key, flow_.steps_sent(), staged});
  return Outcome::made;
}

void Offers::withdraw_finished() {
  while (are_open() && offered_[withdrawing_].step < flow_.steps_confirmed() && queue_.room() > 0) {
    queue_.invalidate(offered_[withdrawing_++].key, SendQueue::Purpose::withdraw);
  }
  queue_.flush();
}

void Offers::on_withdrawn() {
  Offered done = std::move(offered_.front());
  offered_.erase(offered_.begin());
  --withdrawing_;
  offered_bytes_ -= done.memory.size();
  staged_bytes_ -= done.staged ? done.memory.size() : 0;
  done.window->rkey = done.key;  // For a window of type 2, that is the caller's job.
  idle_windows_.push_back(std::move(done.window));
  waiting_ = false;
}

void Offers::free_all_windows() {
  free_idle_windows();
  for (Offered& offered : offered_) {
    offered.window.reset();
  }
}

void Offers::surrender(std::vector<Buffer>& buffers) {
  for (Offered& offered : std::exchange(offered_, {})) {
    buffers.push_back(std::move(offered.memory));
  }
  withdrawing_ = 0;
}

}  // namespace msgr::rdma
