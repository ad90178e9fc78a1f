#include "msg/async/rdma/queues/SendQueue.h"

#include <fmt/core.h>

#include "msg/os/Assert.h"

namespace msgr::rdma {
namespace {

constexpr size_t kMaxBounceBytes = size_t{256} << 10U;
/// A transfer of this size gets a completion of its own, which shows that the path works.
constexpr size_t kSignalledTransferBytes = size_t{512} << 10U;

ibv_sge piece_of(const std::byte* data, size_t size, const ibv_mr* region) {
  return {address_of(data), static_cast<uint32_t>(size), region != nullptr ? region->lkey : 0};
}

}  // namespace

// Memory

bool SendQueue::reserve_slot() {
  if (spare_ == nullptr && !waiting_) {
    spare_ = context_.send_buffers().take(*this);
    waiting_ = spare_ == nullptr;
  }
  return spare_ != nullptr;
}

void SendQueue::on_slot(Slot* slot) {
  spare_ = slot;
  waiting_ = false;
  wake_.schedule();
}

void SendQueue::return_spare_slot() {
  if (spare_ != nullptr) {
    context_.send_buffers().give_back(std::exchange(spare_, nullptr));
  }
}

std::byte* SendQueue::draft(size_t size, bool gathers) {
  RequestChain& chain = context_.chain();
  return size <= pair_.inline_bytes() && !gathers ? chain.requests[chain.length].inline_bytes.data()
                                                  : spare_->data;
}

std::optional<Pinned> SendQueue::bounce_buffer(size_t size) {
  size = std::min(size, kMaxBounceBytes);
  const size_t slot_bytes = context_.settings().buffer_bytes;
  if (size > slot_bytes) {
    if (std::optional<Pinned> block = context_.allocate_pinned(size)) {
      return block;
    }
  }
  if (!reserve_slot()) {
    return std::nullopt;
  }
  Slot* slot = std::exchange(spare_, nullptr);
  const auto give_back = [this, slot] {
    if (state_ != State::abandoned) {
      context_.send_buffers().give_back(slot);
    }
  };
  return Pinned{Buffer::wrap({slot->data, std::min(size, slot_bytes)}, give_back), slot->region};
}

// Posting

ibv_send_wr& SendQueue::begin(ibv_wr_opcode opcode, Purpose purpose) {
  MSGR_ASSERT(next_ - oldest_ < depth());
  RequestChain::Request& next = context_.chain().requests[context_.chain().length];
  next.request = {};
  next.request.wr_id = next_ << 1U;  // Receives have the lowest bit set.
  next.request.opcode = opcode;
  next.request.sg_list = next.pieces.data();
  entry(next_).purpose = purpose;
  entry(next_).signalled = false;
  return next.request;
}

// `request` is the newest one.
void SendQueue::signal(ibv_send_wr& request) {
  request.send_flags |= IBV_SEND_SIGNALED;
  entry(request.wr_id >> 1U).signalled = true;
  unsignalled_ = 0;
  unsignalled_hold_memory_ = false;
}

void SendQueue::finish(ibv_send_wr& request) {
  const Entry& added = entry(next_++);
  unsignalled_hold_memory_ = unsignalled_hold_memory_ || added.slot != nullptr;
  if (added.purpose != Purpose::none || ++unsignalled_ >= depth() / 2 ||
      added.held.size() >= kSignalledTransferBytes) {
    signal(request);
  }
  RequestChain& chain = context_.chain();
  if (chain.length > 0) {
    chain.requests[chain.length - 1].request.next = &request;
  }
  if (++chain.length == chain.requests.size()) {
    post_chain();
  }
}

void SendQueue::post_chain() {
  RequestChain& chain = context_.chain();
  const size_t length = std::exchange(chain.length, 0);
  // Without a completion, the memory would be held, or a bind would wait, until the next send.
  // And a lone request, such as a heartbeat, would have to be followed by a probe.
  if (unsignalled_hold_memory_ || signals_every_chain_ || !timer_set_) {
    signal(chain.requests[length - 1].request);
  }
  if (state_ != State::running) {
    return;
  }
  if (!timer_set_) {
    timer_set_ = true;
    deadline_.restart(oldest_);
    timer_->set(context_.worker().now() + deadline_.interval());
  }
  ibv_send_wr* refused = nullptr;
  if (const int number = ibv_post_send(pair_.get(), &chain.requests[0].request, &refused)) {
    fail(context_.device().error(number, "ibv_post_send"));
  }
}

void SendQueue::fail(Error error) {
  error_ = std::move(error);
  state_ = State::stopped;
  wake_.schedule();
}

void SendQueue::post_draft(ibv_wr_opcode opcode, size_t size, Purpose purpose, RemoteToken remote) {
  ibv_send_wr& request = begin(opcode, purpose);
  request.wr.rdma = {remote.address, remote.key};
  request.num_sge = 1;
  if (size <= pair_.inline_bytes()) {
    request.send_flags = IBV_SEND_INLINE;
    request.sg_list[0] = piece_of(draft(size), size, nullptr);
  } else {
    request.sg_list[0] = piece_of(spare_->data, size, spare_->region);
    entry(next_).slot = std::exchange(spare_, nullptr);
  }
  finish(request);
}

void SendQueue::send_gathered(size_t size, size_t offset, Pinned inserted) {
  ibv_send_wr& request = begin(IBV_WR_SEND, Purpose::none);
  request.sg_list[0] = piece_of(spare_->data, offset, spare_->region);
  request.sg_list[1] = piece_of(inserted.buffer.data(), inserted.buffer.size(), inserted.region);
  request.sg_list[2] = piece_of(spare_->data + offset, size - offset, spare_->region);
  request.num_sge = size > offset ? 3 : 2;  // To a card, a length of 0 means 2 GiB.
  entry(next_).slot = std::exchange(spare_, nullptr);
  entry(next_).held = std::move(inserted.buffer);
  finish(request);
}

void SendQueue::transfer(ibv_wr_opcode opcode, Pinned local, RemoteToken remote, Purpose purpose) {
  ibv_send_wr& request = begin(opcode, purpose);
  request.wr.rdma = {remote.address, remote.key};
  request.sg_list[0] = piece_of(local.buffer.data(), local.buffer.size(), local.region);
  request.num_sge = 1;
  entry(next_).held = std::move(local.buffer);
  finish(request);
}

bool SendQueue::await_empty() {
  if (!std::exchange(signals_every_chain_, true)) {
    wake_.schedule();
  }
  return oldest_ == next_;
}

void SendQueue::bind(ibv_mw* window, uint32_t key, const Pinned& memory, unsigned access,
                     Purpose purpose) {
  ibv_send_wr& request = begin(IBV_WR_BIND_MW, purpose);
  request.bind_mw = {
      window, key, {memory.region, address_of(memory.buffer.data()), memory.buffer.size(), access}};
  finish(request);
}

void SendQueue::invalidate(uint32_t key, Purpose purpose) {
  ibv_send_wr& request = begin(IBV_WR_LOCAL_INV, purpose);
  request.invalidate_rkey = key;
  finish(request);
}

// A dead path

void SendQueue::check_progress() {
  if (state_ == State::running && oldest_ != next_) {
    context_.completions().catch_up();  // A completion that nobody has polled is progress too.
  }
  if (state_ != State::running || oldest_ == next_) {
    timer_set_ = false;
    return;
  }
  timer_->set(context_.worker().now() + deadline_.interval());
  const Duration stalled = deadline_.check(oldest_);
  if (stalled == Duration()) {
    return;
  }
  const std::optional<uint64_t> bytes = bytes_before_next_completion();
  if (!bytes) {
    probe_path();
  } else if (deadline_.has_passed(*bytes)) {
    fail({Errc::unreachable,
          fmt::format("nothing sent through {} was acknowledged for {:.1f} s; check the fabric, "
                      "the MTUs and any firewall, or raise ms_async_rdma_ack_timeout",
                      context_.device().name(), std::chrono::duration<double>(stalled).count())});
  }
}

// Empty if no completion is due.
std::optional<uint64_t> SendQueue::bytes_before_next_completion() {
  uint64_t bytes = 0;
  for (uint64_t number = oldest_; number < next_; ++number) {
    const Entry& request = entry(number);
    bytes += request.held.size() + (request.slot != nullptr ? context_.settings().buffer_bytes : 0);
    if (request.signalled) {
      return bytes;
    }
  }
  return std::nullopt;
}

// Unsignalled requests look the same whether they arrived or not. An empty WRITE behind them gets
// an answer from the peer's device, and needs no key, no credit and no receive buffer. It fits,
// since at most half of the queue is unsignalled.
void SendQueue::probe_path() {
  ibv_send_wr& request = begin(IBV_WR_RDMA_WRITE, Purpose::none);
  finish(request);
  signal(request);
  flush();
  deadline_.restart(oldest_);
}

// Completion

void SendQueue::release(Entry& entry) {
  if (entry.slot != nullptr) {
    context_.send_buffers().give_back(std::exchange(entry.slot, nullptr));
  }
  entry.held = {};
}

SendQueue::Purpose SendQueue::retire(uint64_t request_id) {
  const uint64_t last = request_id >> 1U;
  Purpose purpose = Purpose::none;
  while (state_ < State::broken && oldest_ <= last && last < next_) {
    purpose = entry(oldest_).purpose;
    release(entry(oldest_));
    ++oldest_;
  }
  return purpose;
}

void SendQueue::stop() {
  state_ = std::max(state_, State::stopped);
  if (std::exchange(waiting_, false)) {
    context_.send_buffers().leave_line(*this);
  }
  return_spare_slot();
}

void SendQueue::mark_broken() {
  stop();
  state_ = std::max(state_, State::broken);
}

void SendQueue::release_all() {
  while (oldest_ < next_) {
    release(entry(oldest_++));
  }
}

size_t SendQueue::abandon(std::vector<Buffer>& buffers) {
  state_ = State::abandoned;
  size_t lost_bytes = 0;
  for (; oldest_ < next_; ++oldest_) {
    Entry lost = std::exchange(entry(oldest_), {});
    lost_bytes += lost.slot != nullptr ? context_.settings().buffer_bytes : 0;
    if (lost.held.registration() != nullptr) {
      buffers.push_back(std::move(lost.held));
    } else {
      lost_bytes += lost.held.size();
    }
  }
  return lost_bytes;
}

}  // namespace msgr::rdma
