#include "msg/async/rdma/stream/OneSided.h"

#include <cstring>

namespace msgr::rdma {
namespace {

/// Cards refuse to bind a longer window.
constexpr size_t kMaxWindowBytes = size_t{1} << 31U;

/// Soft-RoCE checks a packet's window, takes a reference to the region under it, and copies later.
/// Only deregistering that region waits for the copy. It also checks no bounds but the region's.
bool needs_own_region(const Device& device) {
  return device.limits().vendor_id == Device::kSoftRoceVendor;
}

}  // namespace

// Exposing

Result<OneSided::ExposedRange> OneSided::prepare(Buffer memory, Access access) {
  if (stopped_) {
    return stopped_;
  }
  if (!context_.device().has_windows() || memory.empty() || memory.size() > kMaxWindowBytes) {
    return Error(Errc::not_supported,
                 context_.device().name() + " has no memory window of that size");
  }
  if (memory.registration() != nullptr && needs_own_region(context_.device())) {
    memory = Registration::attach(std::move(memory));  // Releasing it deregisters the region.
  }
  ibv_mr* region = context_.pin(memory);
  if (region == nullptr) {
    return Error(memory.registration() != nullptr ? Errc::no_resources : Errc::not_supported,
                 "the memory is not pinned; get it from allocate() or register_memory()");
  }
  ExposedRange exposure;
  exposure.memory = {std::move(memory), region};
  while (true) {
    exposure.window.reset(ibv_alloc_mw(context_.device().domain(), IBV_MW_TYPE_2));
    if (!exposure.window) {
      return context_.device().error(errno, "ibv_alloc_mw");
    }
    if (const std::optional<uint32_t> key = keys_.next_key(exposure.window->rkey)) {
      exposure.key = *key;
      break;
    }
    spent_windows_.push_back(std::move(exposure.window));
  }
  while (spent_windows_.size() > KeyHistory::kSpentWindows) {
    spent_windows_.pop_front();
  }
  exposure.access = (allows(access, Access::read) ? IBV_ACCESS_REMOTE_READ : 0) |
                    (allows(access, Access::write) ? IBV_ACCESS_REMOTE_WRITE : 0);
  return exposure;
}

void OneSided::expose(Buffer memory, Access access, Callback<void(Result<RemoteToken>)> done) {
  Result<ExposedRange> exposure = prepare(std::move(memory), access);
  if (!exposure) {
    context_.worker().post([done = std::move(done), error = exposure.error()] { done(error); });
    return;
  }
  exposure->done = std::move(done);
  unbound_.push_back(*std::move(exposure));
  wake_.schedule();
}

void OneSided::on_exposed() {
  ExposedRange exposure = std::move(binding_.front());
  binding_.pop_front();
  exposure.window->rkey = exposure.key;
  const RemoteToken token{address_of(exposure.memory.buffer.data()), exposure.key};
  const auto done = std::move(exposure.done);
  exposed_.emplace(token.key, std::move(exposure));
  done(token);
}

// Freeing the window shuts the peer out at once, even if the send queue is stuck.
void OneSided::revoke(RemoteToken token, Task done) {
  const auto found = exposed_.find(token.key);
  if (found != exposed_.end()) {
    if (!found->second.window || !destroy(found->second.window)) {
      error_ = {Errc::device_failed, "ibv_dealloc_mw failed on " + context_.device().name()};
      wake_.schedule();
      when_released(std::move(done));
      return;
    }
    exposed_.erase(found);
  }
  context_.worker().post(std::move(done));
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
  const auto has_room = [this] {
    return queue_.room() > 0 && binding_.size() + posted_.size() < queue_.depth() / 2;
  };
  while (!unbound_.empty() && has_room() && queue_.may_bind()) {
    const ExposedRange& next = unbound_.front();
    queue_.bind(next.window.get(), next.key, next.memory, next.access, SendQueue::Purpose::expose);
    binding_.splice(binding_.end(), unbound_, unbound_.begin());
  }
  while (unbound_.empty() && !unposted_.empty() && has_room() && post_part(unposted_.front())) {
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

bool OneSided::is_idle() const {
  return unbound_.empty() && binding_.empty() && exposed_.empty() && unposted_.empty() &&
         posted_.empty();
}

void OneSided::free_all_windows(std::vector<Buffer>& buffers) {
  spent_windows_.clear();
  binding_.splice(binding_.end(), unbound_);
  for (ExposedRange& exposure : binding_) {
    exposure.window.reset();
    buffers.push_back(std::move(exposure.memory.buffer));
  }
  for (auto& [key, exposure] : std::exchange(exposed_, {})) {
    buffers.push_back(std::move(exposure.memory.buffer));
  }
}

void OneSided::finish() {
  released_ = true;
  for (const ExposedRange& exposure : std::exchange(binding_, {})) {
    exposure.done(stopped_);
  }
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
