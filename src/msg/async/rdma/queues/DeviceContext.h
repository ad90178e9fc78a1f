#pragma once

#include <array>
#include <memory>
#include <optional>
#include <unordered_map>

#include "msg/async/rdma/device/CompletionQueues.h"
#include "msg/async/rdma/memory/CreditBudget.h"
#include "msg/async/rdma/memory/SendBuffers.h"
#include "msg/async/rdma/memory/WindowPool.h"
#include "msg/async/rdma/queues/StackState.h"

namespace msgr::rdma {

inline constexpr unsigned kMaxInlineBytes = 220;
inline constexpr unsigned kMaxGatherPieces = 3;

/// Work requests that go to the device in one call. One connection at a time builds it.
struct RequestChain {
  struct Request {
    ibv_send_wr request;
    std::array<ibv_sge, kMaxGatherPieces> pieces;
    std::array<std::byte, kMaxInlineBytes> inline_bytes;
  };

  std::array<Request, 16> requests;
  size_t length = 0;
};

/// The owner of a queue pair, as its device context sees it.
class QueuePairHandler {
 public:
  virtual ~QueuePairHandler() = default;
  virtual const Route& route() const = 0;
  /// `slot` is the receive buffer, or null for a completion of the send queue.
  virtual void on_completion(const ibv_wc& completion, Slot* slot) = 0;
  virtual void on_event(const DeviceEvent& event) = 0;
  /// `solicited`: how many messages to ask the peer for, to take surplus buffers off the SRQ.
  virtual void tick(size_t solicited) = 0;
  /// Only the first error is kept. It calls nothing back.
  virtual void fail(Error error) = 0;
};

/// All that the connections of one worker on one device share. It lives on that worker.
class DeviceContext final : private CompletionQueues::Handler {
 public:
  static Result<std::shared_ptr<DeviceContext>> create(StackState& stack, Worker& worker,
                                                       WorkerTallies& tallies,
                                                       std::shared_ptr<Device> device);
  ~DeviceContext() override;

  StackState& stack() const { return stack_; }
  const RdmaSettings& settings() const { return stack_.settings; }
  Worker& worker() const { return worker_; }
  WorkerTallies& tallies() const { return tallies_; }
  Device& device() const { return *device_; }

  CompletionQueues& completions() { return *completions_; }
  CreditBudget& budget() { return budget_; }
  SlotPool& receive_pool() { return *receive_pool_; }
  SendBuffers& send_buffers() { return send_buffers_; }
  WindowPool& windows() { return windows_; }
  RequestChain& chain() { return chain_; }

  // Null without an SRQ.
  ibv_srq* srq() const { return srq_.get(); }
  ibv_cq* srq_completions() const { return srq_completions_; }
  ReceiveQueue* shared_receives() { return shared_receives_ ? &*shared_receives_ : nullptr; }
  /// Gives a buffer back to the SRQ.
  void recycle(Slot* slot) {
    if (const Error error = shared_receives_->recycle(slot)) {
      fail(error);
    }
  }

  /// The most that the whole stack pins on demand.
  uint64_t bulk_bytes() const { return bulk_bytes_; }
  ibv_mr* pin(const Buffer& buffer) { return stack_.memory.pin_on_demand(device_, buffer); }
  /// Empty if the memory cannot be allocated, or cannot be pinned.
  std::optional<Pinned> allocate_pinned(size_t size) {
    return pinned(&PinnedMemory::allocate, size);
  }
  /// The same within a connection's staging cap, so nothing more is pinned ahead.
  std::optional<Pinned> allocate_staging(size_t size) {
    return pinned(&PinnedMemory::allocate_without_stock, size);
  }

  /// Keeps `handler` alive until remove(), which follows the destruction of the queue pair.
  void add(uint32_t queue_pair, std::shared_ptr<QueuePairHandler> handler) {
    handlers_[queue_pair] = std::move(handler);
  }
  void remove(uint32_t queue_pair);
  /// For a queue pair that cannot be destroyed: keeps its memory from being reused, and fails.
  void abandon_queue_pair(std::vector<Buffer> buffers, size_t other_bytes);
  bool has_queue_pairs() const { return !handlers_.empty(); }

  /// Fails every queue pair. No new one may be added.
  void fail(const Error& error) override;
  bool has_failed() const { return failed_; }

  /// Gives back the memory that has not been needed since the last call.
  void tick();

 private:
  std::optional<Pinned> pinned(Buffer (PinnedMemory::*allocate)(size_t), size_t size);
  DeviceContext(StackState& stack, Worker& worker, WorkerTallies& tallies,
                std::shared_ptr<Device> device, const MemoryPlan& plan);

  Error start(const std::shared_ptr<DeviceContext>& self);
  Error create_srq();
  void on_completions(std::span<const ibv_wc> completions) override;
  void on_event(const DeviceEvent& event);
  void check_routes();

  StackState& stack_;
  Worker& worker_;
  WorkerTallies& tallies_;
  const std::shared_ptr<Device> device_;
  const uint64_t serial_;
  const bool uses_srq_;
  const uint64_t bulk_bytes_;
  bool failed_ = false;
  size_t ticks_ = 0;

  std::optional<SlotPool> receive_pool_;
  std::optional<SlotPool> send_pool_;
  SendBuffers send_buffers_;
  CreditBudget budget_;
  WindowPool windows_{*device_, worker_};
  std::optional<CompletionQueues> completions_;
  Owned<ibv_srq> srq_;
  ibv_cq* srq_completions_ = nullptr;
  std::optional<ReceiveQueue> shared_receives_;
  std::unique_ptr<Watch> events_;
  std::unordered_map<uint32_t, std::shared_ptr<QueuePairHandler>> handlers_;
  RequestChain chain_{};
};

}  // namespace msgr::rdma
