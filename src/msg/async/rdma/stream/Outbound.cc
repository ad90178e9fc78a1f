#include "msg/async/rdma/stream/Outbound.h"

#include <cstring>

namespace msgr::rdma {
namespace {

// A piece is sent from where it lies if that saves a copy of some size, and its memory is not one
// of very many small regions, which would crowd the card's cache.
constexpr size_t kMinGatherBytes = 2048;
constexpr size_t kMinGatherRegionBytes = size_t{16} << 10U;

constexpr size_t kBytesBetweenOfferAttempts = size_t{256} << 10U;

}  // namespace

void Outbound::configure(const Terms& terms, bool can_gather, BulkSender* bulk) {
  bulk_ = bulk;
  payload_bytes_ = terms.message_bytes - sizeof(Header);
  open_bytes_ = std::min<size_t>(terms.message_bytes, mtu_bytes(terms.mtu));
  can_gather_ = can_gather;
  if (bulk == nullptr && terms.pulls && context_.device().has_windows()) {
    offer_threshold_bytes_ = context_.settings().pull_bytes;
  }
}

// A step may need a bind and a SEND, and must leave one place for feedback.
bool Outbound::has_room_for_step() const { return flow_.may_send_step() && queue_.room() >= 3; }

void Outbound::send(BufferList& bytes) {
  expects_bytes_ = false;
  if (is_shut_down()) {
    return;
  }
  while (!bytes.empty() && has_room_for_step() && send_step(bytes)) {
  }
  queue_.flush();
  queue_.return_spare_slot();
  blocked_ = !bytes.empty();
  if (blocked_ && !flow_.may_send_step()) {
    context_.tallies().credit_stalls.add(1);
    if (!flow_.has_credit_for_step()) {
      flow_.raise(Header::starved);
    }
  }
}

bool Outbound::take_writable() {
  if (!blocked_ || is_shut_down() || !has_room_for_step() || queue_.waits_for_slot() ||
      offered_.is_waiting() || (bulk_ != nullptr && bulk_->is_waiting())) {
    return false;
  }
  blocked_ = false;
  expects_bytes_ = true;
  return true;
}

Outbound::Prefix Outbound::measure(const BufferList& bytes, size_t most) const {
  Prefix prefix;
  for (const Buffer& piece : bytes.buffers()) {
    if (piece.size() >= offer_threshold_bytes_ && prefix.size >= unofferable_bytes_) {
      prefix.large = prefix.size + sizeof(PullOffer) <= payload_bytes_ ? &piece : nullptr;
      break;
    }
    const size_t taken = std::min(piece.size(), most - prefix.size);
    if (taken >= kMinGatherBytes && can_gather_ && prefix.pinnable == nullptr &&
        piece.registration() != nullptr &&
        piece.registration()->range().size() >= kMinGatherRegionBytes) {
      prefix.pinnable = &piece;
      prefix.pinnable_offset = prefix.size;
    }
    prefix.size += taken;
    if (prefix.size == most) {
      break;
    }
  }
  return prefix;
}

bool Outbound::send_step(BufferList& bytes) {
  const size_t plain = bulk_ != nullptr ? bulk_->plain_bytes(bytes.size()) : bytes.size();
  if (plain == 0 && bulk_ != nullptr) {
    return bulk_->send_step(bytes);
  }
  const Prefix prefix = measure(bytes, std::min(plain, payload_bytes_));
  if (!queue_.reserve(sizeof(Header) + prefix.size +
                      (prefix.large != nullptr ? sizeof(PullOffer) : 0))) {
    return false;
  }
  PullOffer offer;
  const auto outcome = prefix.large != nullptr ? offered_.offer_front(*prefix.large, offer)
                                               : OfferedMemory::Outcome::made;
  if (outcome == OfferedMemory::Outcome::send_instead) {
    unofferable_bytes_ = prefix.size + std::min(prefix.large->size(), kBytesBetweenOfferAttempts);
    return true;
  }
  if (prefix.size + offer.size > 0) {
    post_step(bytes, prefix, offer);
  }
  return outcome == OfferedMemory::Outcome::made;
}

void Outbound::post_step(BufferList& bytes, const Prefix& prefix, const PullOffer& offer) {
  const size_t taken = prefix.size + offer.size;
  if (flow_.is_last_step_credit() && taken < bytes.size()) {
    flow_.raise(Header::starved);
  }
  const Header header = flow_.stamp(offer.size > 0 ? Header::Kind::offer : Header::Kind::bytes);

  ibv_mr* region = prefix.pinnable != nullptr ? context_.pin(*prefix.pinnable) : nullptr;
  const size_t before = region != nullptr ? prefix.pinnable_offset : prefix.size;
  const size_t gathered =
      region != nullptr ? std::min(prefix.pinnable->size(), prefix.size - before) : 0;
  const size_t copied = prefix.size - gathered;
  const size_t size = sizeof header + copied + (offer.size > 0 ? sizeof offer : 0);

  std::byte* out = queue_.draft(size, gathered > 0);
  std::memcpy(out, &header, sizeof header);
  out += sizeof header;
  bytes.copy_to({out, before});
  if (copied > before) {
    bytes.copy_to({out + before, copied - before}, before + gathered);
  }
  if (offer.size > 0) {
    std::memcpy(out + copied, &offer, sizeof offer);
  }
  context_.tallies().copied_bytes.add(copied);
  if (gathered > 0) {
    queue_.send_gathered(size, sizeof header + before,
                         {prefix.pinnable->slice(0, gathered), region});
  } else {
    queue_.post_draft(IBV_WR_SEND, size, SendQueue::Purpose::none);
  }
  unofferable_bytes_ -= std::min(unofferable_bytes_, taken);
  bytes.drop_front(taken);
  if (bulk_ != nullptr) {
    bulk_->on_plain_sent(taken);
  }
}

bool Outbound::send_empty(Header::Kind kind, size_t size, SendQueue::Purpose purpose) {
  if (queue_.room() == 0 || !queue_.reserve(size)) {
    return false;
  }
  const Header header = flow_.stamp(kind);
  std::byte* out = queue_.draft(size);
  std::memcpy(out, &header, sizeof header);
  std::memset(out + sizeof header, 0, size - sizeof header);
  queue_.post_draft(IBV_WR_SEND, size, purpose);
  queue_.flush();
  return true;
}

// A path that drops only full packets must fail now, and not in the middle of a session.
bool Outbound::send_open() {
  return send_empty(Header::Kind::open, open_bytes_, SendQueue::Purpose::none);
}

void Outbound::send_pending() {
  if (end_ == End::due && flow_.may_send_step() &&
      send_empty(Header::Kind::end, sizeof(Header), SendQueue::Purpose::end)) {
    end_ = End::sent;
  }
  if (flow_.feedback_due()) {
    send_empty(Header::Kind::feedback, sizeof(Header), SendQueue::Purpose::none);
  }
}

}  // namespace msgr::rdma
