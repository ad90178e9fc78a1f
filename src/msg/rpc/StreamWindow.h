#pragma once

#include <list>

#include "msg/rpc/RpcWire.h"
#include "msg/rpc/WindowBudget.h"

namespace msgr::detail {

/// The writer's side of a stream's flow control.
class SendWindow {
 public:
  /// Grants may overtake each other. Returns whether this one is news.
  bool on_grant(const wire::Grant& grant) {
    const bool news = grant.limit > granted_.limit || grant.consumed > granted_.consumed;
    granted_ = {std::max(granted_.consumed, grant.consumed), std::max(granted_.limit, grant.limit)};
    return news;
  }

  uint64_t size() const { return granted_.limit - std::min(granted_.consumed, granted_.limit); }

  /// How many of `wanted` bytes to send as the next chunk; 0 to wait. It waits for room for all of
  /// them if the window is that large, so that a slow reader does not break chunks into crumbs.
  uint64_t next_chunk(uint64_t wanted) const {
    const uint64_t bytes = std::min(wanted, size());
    return wire::chunk_cost(bytes) <= granted_.limit - sent_ ? bytes : 0;
  }
  void on_sent(uint64_t bytes) { sent_ += wire::chunk_cost(bytes); }

 private:
  wire::Grant granted_;
  uint64_t sent_ = 0;  // Never above the limit.
};

/// The reader's side: the chunks that have arrived, and the room that the writer is given.
class ReceiveWindow {
 public:
  ReceiveWindow(uint64_t bytes, WindowBudget& budget) : budget_(budget) { resize(bytes); }

  void resize(uint64_t bytes) {
    constexpr uint64_t kLargest = uint64_t{1} << 48;
    size_ = std::clamp(bytes, wire::kLeastChunkCost, kLargest);
  }
  /// Until then the writer has no room, so a direction that nobody reads holds no memory.
  void open() {
    if (!std::exchange(opened_, true)) {
      share_.emplace(budget_);
    }
  }
  /// No more chunks will come. Returns those that are left.
  std::list<BufferList> close() {
    opened_ = true;
    share_.reset();
    return std::exchange(chunks_, {});
  }

  /// Returns false if the writer had no room for it.
  bool push(BufferList&& chunk) {
    const uint64_t cost = wire::chunk_cost(chunk.size());
    if (cost > told_.limit - received_) {
      return false;
    }
    received_ += cost;
    chunks_.push_back(std::move(chunk));
    return true;
  }
  bool empty() const { return chunks_.empty(); }
  /// The chunk keeps its room until release().
  BufferList pop() {
    BufferList chunk = std::move(chunks_.front());
    chunks_.pop_front();
    handed_out_ += wire::chunk_cost(chunk.size());
    return chunk;
  }
  void release() { consumed_ = handed_out_; }

  /// Empty if the writer knows all there is.
  std::optional<wire::Grant> grant_due() {
    if (!share_) {
      return std::nullopt;
    }
    const uint64_t size = share_->adjust(size_, told_.limit - consumed_);
    const wire::Grant grant{consumed_, std::max(told_.limit, consumed_ + size)};
    const bool news = grant.limit != told_.limit || grant.consumed != told_.consumed;
    return news ? std::optional(grant) : std::nullopt;
  }
  void on_granted(const wire::Grant& grant) { told_ = grant; }

 private:
  std::list<BufferList> chunks_;
  uint64_t size_ = 0;
  WindowBudget& budget_;
  bool opened_ = false;
  std::optional<WindowBudget::Share> share_;  // While it is open.
  wire::Grant told_;
  // Each is the cost of all chunks since the stream began.
  uint64_t received_ = 0;
  uint64_t handed_out_ = 0;
  uint64_t consumed_ = 0;
};

}  // namespace msgr::detail
