#include "msg/async/rdma/stream/Inbound.h"

namespace msgr::rdma {
namespace {

/// How far pulls may run ahead of a user who has given no destination.
constexpr size_t kReadAheadBytes = size_t{512} << 10U;

}  // namespace

size_t Inbound::deliver(Bytes bytes) {
  return delivery_.deliver(bytes,
                           [this](size_t size) { context_.tallies().copied_bytes.add(size); });
}

Buffer Inbound::copy(Bytes bytes) {
  context_.tallies().copied_bytes.add(bytes.size());
  return Buffer::copy_of(bytes);
}

void Inbound::accept(Bytes bytes, const PullOffer& offer) {
  if (steps_.empty()) {
    bytes = bytes.subspan(deliver(bytes));
    if (bytes.empty() && offer.size == 0) {
      flow_.finish_step();
      return;
    }
  }
  if (!delivery_.is_stopped()) {
    steps_.push_back({copy(bytes), offer, offer.size, offer.size > 0});
    open_offers_ += offer.size > 0 ? 1 : 0;
  }
}

void Inbound::answer_staging_request() {
  if (staging_requested_ && delivery_.is_ready() && (open_offers_ == 0 || finished_offer_)) {
    flow_.raise(Header::staging_permit);
    flow_.hurry();
    staging_requested_ = open_offers_ > 0;
  }
  finished_offer_ = false;
}

void Inbound::deliver_waiting() {
  size_t finished = 0;
  while (finished < steps_.size()) {
    Step& step = steps_[finished];
    if (step.bytes.empty() && step.undelivered == 0) {
      ++finished;
      flow_.finish_step();
      if (step.is_offer) {
        --open_offers_;
        finished_offer_ = true;
        flow_.hurry();  // The peer's memory waits on it.
      }
    } else if (delivery_.is_ready() && !step.bytes.empty()) {
      step.bytes = step.bytes.slice(deliver(step.bytes.bytes()));
    } else if (delivery_.is_ready() && pulled_ > 0) {
      step.undelivered -= deliver_pull();
    } else {
      break;
    }
  }
  steps_.erase(steps_.begin(), steps_.begin() + static_cast<ptrdiff_t>(finished));
}

size_t Inbound::deliver_pull() {
  Pull& pull = pulls_.front();
  size_t size = pull.size;
  if (pull.bounce.empty()) {
    delivery_.report_placed(size);
  } else {
    size = deliver(pull.bounce.bytes());
    pull.bounce = pull.bounce.slice(size);
  }
  pulling_bytes_ -= size;
  pull.size -= size;
  if (pull.size == 0) {
    pulls_.erase(pulls_.begin());
    --pulled_;
  }
  return size;
}

// Bytes between two offers may change the destination, so pulls do not run ahead of them.
void Inbound::start_pulls() {
  for (Step& step : steps_) {
    while (step.bytes.empty() && step.unrequested.size > 0 && start_pull(step.unrequested)) {
    }
    if (!step.bytes.empty() || step.unrequested.size > 0) {
      break;
    }
  }
  queue_.flush();
}

bool Inbound::start_pull(PullOffer& offer) {
  const BufferList& destination = delivery_.destination();
  const size_t wanted = destination.empty() ? kReadAheadBytes : destination.size();
  if (!delivery_.is_ready() || pulling_bytes_ >= wanted || queue_.room() == 0 ||
      pulls_.size() >= queue_.depth() / 4) {
    return false;
  }
  size_t size = std::min<size_t>(offer.size, queue_.max_transfer_bytes());
  std::optional<Pinned> target;
  if (!destination.empty()) {
    size = std::min(size, wanted - pulling_bytes_);
    const Buffer* piece = destination.buffers().data();
    size_t offset = pulling_bytes_;
    for (; offset >= piece->size(); ++piece) {
      offset -= piece->size();
    }
    if (ibv_mr* region = piece->size() >= kMinDirectBytes ? context_.pin(*piece) : nullptr) {
      target = {piece->slice(offset, std::min(size, piece->size() - offset)), region};
    }
  }
  const bool direct = target.has_value();
  if (!direct) {
    target = queue_.bounce_buffer(size);
  }
  if (!target) {
    return false;
  }
  size = target->buffer.size();
  pulls_.push_back({size, direct ? Buffer() : target->buffer});
  pulling_bytes_ += size;
  queue_.transfer(IBV_WR_RDMA_READ, *std::move(target), {offer.address, offer.key},
                  SendQueue::Purpose::pull);
  offer.address += size;
  offer.size -= size;
  return true;
}

void Inbound::on_pulled() {
  ++pulled_;
  deliver_waiting();
  // If the user is not reading, copy the bytes out of a shared send buffer, so that it is free.
  if (pulled_ > 0) {
    if (Buffer& bounce = pulls_[pulled_ - 1].bounce; bounce.registration() == nullptr) {
      bounce = copy(bounce.bytes());
    }
  }
}

bool Inbound::has_whole_stream() const {
  size_t missing = 0;
  for (const Step& step : steps_) {
    missing += step.undelivered;
  }
  for (size_t index = 0; index < pulled_; ++index) {
    missing -= pulls_[index].size;
  }
  return end_received_ && missing == 0;
}

}  // namespace msgr::rdma
