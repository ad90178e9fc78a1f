#include "msg/async/rdma/stream/OneSided.h"

#include <cstring>

namespace msgr::rdma {

void OneSided::expose(Buffer memory, Access access, Callback<void(Result<RemoteToken>)> done) {
  if (stopped_) {
    context_.worker().post([done = std::move(done), error = stopped_] { done(error); });
  } else {
    exposures_.expose(std::move(memory), access, std::move(done));
  }
}

void OneSided::when_released(Task done) {
  if (released_) {
    context_.worker().post(std::move(done));
  } else {
    on_released_.push_back(std::move(done));
  }
}

// Transferring

void OneSided::put(RemoteToken token, uint64_t offset, BufferList source, Completion done) {
  start(
      {IBV_WR_RDMA_WRITE, {token.address + offset, token.key}, std::move(source), std::move(done)});
}

void OneSided::get(RemoteToken token, uint64_t offset, BufferList destination, Completion done) {
  start({IBV_WR_RDMA_READ,
         {token.address + offset, token.key},
         std::move(destination),
         std::move(done)});
}

void OneSided::start(Transfer transfer) {
  if (stopped_ || transfer.local.empty()) {
    context_.worker().post([done = std::move(transfer.done), error = stopped_] { done(error); });
    return;
  }
  unposted_.push_back(std::move(transfer));
  wake_.schedule();
}

// Half of the send queue stays free for the stream.
void OneSided::post_waiting() {
  const size_t limit = queue_.depth() / 2;
  exposures_.post(limit - posted_.size());
  const auto has_room = [&] {
    return queue_.room() > 0 && exposures_.posted() + posted_.size() < limit;
  };
  while (!exposures_.has_unbound() && !unposted_.empty() && has_room() &&
         post_part(unposted_.front())) {
    if (unposted_.front().local.empty()) {
      posted_.back().done = std::move(unposted_.front().done);
      unposted_.pop_front();
    }
  }
  queue_.flush();
}

bool OneSided::post_part(Transfer& transfer) {
  constexpr auto kPurpose = SendQueue::Purpose::transfer;
  const bool is_put = transfer.opcode == IBV_WR_RDMA_WRITE;
  const Buffer& piece = transfer.local.buffers().front();
  size_t size = std::min(transfer.local.size(), queue_.max_transfer_bytes());
  Part part;
  if (ibv_mr* region = piece.size() >= kMinDirectBytes ? context_.pin(piece) : nullptr) {
    // What is left of the piece must be large enough to go the same way.
    size = piece.size() <= size ? piece.size() : std::min(size, piece.size() - kMinDirectBytes);
    queue_.transfer(transfer.opcode, {piece.slice(0, size), region}, transfer.remote, kPurpose);
  } else if (is_put && size <= context_.settings().buffer_bytes) {
    if (!queue_.reserve(size)) {
      return false;
    }
    transfer.local.copy_to({queue_.draft(size), size});
    context_.tallies().copied_bytes.add(size);
    queue_.post_draft(IBV_WR_RDMA_WRITE, size, kPurpose, transfer.remote);
  } else {
    std::optional<Pinned> bounce = queue_.bounce_buffer(size);
    if (!bounce) {
      return false;
    }
    size = bounce->buffer.size();
    context_.tallies().copied_bytes.add(size);
    if (is_put) {
      transfer.local.copy_to(bounce->buffer.bytes());
    } else {
      part = {bounce->buffer, transfer.local.slice(0, size)};
    }
    queue_.transfer(transfer.opcode, *std::move(bounce), transfer.remote, kPurpose);
  }
  posted_.push_back(std::move(part));
  transfer.remote.address += size;
  transfer.local.drop_front(size);
  return true;
}

void OneSided::on_transferred() {
  Completion done;
  {
    Part part = std::move(posted_.front());
    posted_.erase(posted_.begin());
    const std::byte* next = part.bounce.data();
    for (const Buffer& piece : part.target.buffers()) {
      std::memcpy(piece.data(), next, piece.size());
      next += piece.size();
    }
    done = std::move(part.done);
  }
  if (done) {
    done({});
  }
}

// Ending

void OneSided::finish() {
  released_ = true;
  exposures_.finish(stopped_);
  for (const Part& part : std::exchange(posted_, {})) {
    if (part.done) {
      part.done(stopped_);
    }
  }
  for (Transfer& transfer : std::exchange(unposted_, {})) {
    transfer.local.clear();
    transfer.done(stopped_);
  }
  for (const Task& done : std::exchange(on_released_, {})) {
    done();
  }
}

}  // namespace msgr::rdma
