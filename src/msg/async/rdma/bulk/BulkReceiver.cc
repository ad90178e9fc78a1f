#include "msg/async/rdma/bulk/BulkReceiver.h"

#include "msg/async/rdma/wire/PiecesStep.h"

namespace msgr::rdma {

// Steps

void BulkReceiver::on_bytes(Bytes bytes) {
  announced_bytes_ += bytes.size();
  if (parts_.empty()) {
    bytes = bytes.subspan(deliver(bytes));
    if (bytes.empty()) {
      control_.flow().finish_step();
      return;
    }
  }
  if (!delivery_.is_stopped()) {
    context_.tallies().copied_bytes.add(bytes.size());
    parts_.push_back({.bytes = Buffer::copy_of(bytes), .ends_step = true});
  }
}

bool BulkReceiver::on_pieces(Bytes body) {
  using Kind = PiecesStep::Entry::Kind;
  std::optional<PiecesStep> step = PiecesStep::decode(body);
  if (!step || acceptor_.pair() == nullptr || step->entries.back().kind == Kind::section) {
    return false;
  }
  context_.tallies().copied_bytes.add(step->bytes.size());
  for (const auto [kind, size] : step->entries) {
    if (kind == Kind::section) {
      if (!placement_.add_section(announced_bytes_, size)) {
        return false;
      }
      continue;
    }
    if (kind == Kind::bytes) {
      parts_.push_back({.bytes = step->bytes.take_front(size)});
    } else {
      parts_.push_back({.piece_bytes = size});
      unposted_.push_back({announced_bytes_, size});
      missing_bytes_ += size;
    }
    announced_bytes_ += size;
  }
  parts_.back().ends_step = true;
  parts_.back().is_awaited = true;
  return true;
}

// Delivery

void BulkReceiver::count_arrivals() {
  BulkQueuePair* pair = acceptor_.pair();
  for (size_t count = pair != nullptr ? pair->take_completed() : 0; count > 0; --count) {
    missing_bytes_ -= receives_[arrived_++].memory.size();
  }
}

void BulkReceiver::deliver_waiting() {
  count_arrivals();
  while (!parts_.empty()) {
    Part& part = parts_.front();
    if (part.bytes.empty() && part.piece_bytes == 0) {
      if (part.ends_step) {
        control_.flow().finish_step();
      }
      if (part.is_awaited) {
        control_.flow().hurry();
      }
      parts_.pop_front();
    } else if (delivery_.is_ready() && !part.bytes.empty()) {
      part.bytes.drop_front(deliver(part.bytes.buffers().front().bytes()));
    } else if (delivery_.is_ready() && arrived_ > 0) {
      part.piece_bytes -= deliver_receive();
    } else {
      break;
    }
  }
}

size_t BulkReceiver::deliver(Bytes bytes) {
  const size_t size = delivery_.deliver(
      bytes, [this](size_t copied) { context_.tallies().copied_bytes.add(copied); });
  placement_.on_delivered();
  return size;
}

size_t BulkReceiver::deliver_receive() {
  Receive& receive = receives_.front();
  const std::span<const Buffer> destination = delivery_.destination().buffers();
  size_t size = 0;
  if (!destination.empty() && destination.front().data() == receive.memory.data()) {
    size = std::min(receive.memory.size(), destination.front().size());
    delivery_.report_placed(size);
    placement_.on_delivered();
  } else {
    size = deliver(receive.memory.bytes());
  }
  receive.memory = receive.memory.slice(size);
  if (receive.memory.empty()) {
    placement_.give_back(receive.charged_bytes);
    receives_.pop_front();
    --arrived_;
  }
  return size;
}

// Receives

void BulkReceiver::post_receives() {
  BulkQueuePair* pair = acceptor_.pair();
  if (pair == nullptr || !delivery_.is_ready()) {
    return;
  }
  placement_.on_delivered();  // The user may have given a destination since.
  while (!unposted_.empty() && pair->has_room() && receives_.size() < kMaxReadyReceives) {
    Unposted& piece = unposted_.front();
    std::optional<Placement::Target> target =
        placement_.find(piece.offset, piece.size, receives_.empty() ? &pair->reserve() : nullptr);
    if (!target) {
      return;
    }
    const size_t size = target->memory.buffer.size();
    receives_.push_back({target->memory.buffer, target->charged_bytes});
    unreported_.push_back(static_cast<uint32_t>(size));
    pair->receive(std::move(target->memory));
    piece.offset += size;
    piece.size -= size;
    if (piece.size == 0) {
      unposted_.pop_front();
    }
  }
}

void BulkReceiver::send_notices() {
  acceptor_.send_notices();
  // A receive that could not be posted must not be reported.
  while (!unreported_.empty() && acceptor_.pair() != nullptr && !acceptor_.pair()->error()) {
    const size_t count = std::min(unreported_.size(), kMaxReceivesPerNotice);
    if (!control_.try_send(Header::Kind::bulk_ready,
                           std::as_bytes(std::span(unreported_).first(count)))) {
      return;
    }
    acceptor_.pair()->on_reported(count);
    unreported_.erase(unreported_.begin(), unreported_.begin() + static_cast<ptrdiff_t>(count));
  }
}

void BulkReceiver::stop() {
  count_arrivals();
  acceptor_.stop();
  if (!awaits_peer() && !delivery_.is_stopped()) {
    return;
  }
  for (const Receive& receive : receives_) {
    placement_.give_back(receive.charged_bytes);
  }
  receives_.clear();
  arrived_ = 0;
  placement_.clear();
}

}  // namespace msgr::rdma
