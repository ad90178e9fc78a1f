#pragma once

#include <vector>

#include "msg/async/rdma/memory/SlotPool.h"

namespace msgr::rdma {

/// Keeps as many buffers posted as have been promised to peers: on a worker's SRQ, or on one
/// queue pair. A posted buffer cannot be taken back, so a surplus goes only as messages use it.
class ReceiveQueue {
 public:
  ReceiveQueue(SlotPool& pool, Device& device, ibv_srq* shared)
      : pool_(pool), device_(device), shared_(shared) {}
  ReceiveQueue(SlotPool& pool, Device& device, ibv_qp* own)
      : pool_(pool), device_(device), own_(own) {}

  /// The slot that a work completion names, or null if it is for a send queue.
  static Slot* slot_of(const ibv_wc& completion) {
    return (completion.wr_id & 1U) != 0 ? reinterpret_cast<Slot*>(completion.wr_id - 1) : nullptr;
  }

  /// Promises that many more buffers, and posts any that are missing. A failure promises none.
  Error promise(size_t slots);
  /// The same for a loan. It never waits for the pool to grow, so it may succeed a little later.
  bool try_promise(size_t slots) { return pool_.try_reserve(missing(slots)) && !promise(slots); }
  void withdraw(size_t slots) { promised_ -= slots; }

  /// Takes back the slot of a completion, and posts another if one is needed.
  Error recycle(Slot* slot);
  /// Only for a queue pair's own queue, once the queue pair is destroyed.
  void release_all();

  size_t promised() const { return promised_; }
  size_t posted() const { return posted_; }

 private:
  size_t missing(size_t more) const { return std::max(promised_ + more, posted_) - posted_; }
  Error post();

  SlotPool& pool_;
  Device& device_;
  ibv_srq* shared_ = nullptr;
  ibv_qp* own_ = nullptr;
  size_t promised_ = 0;
  size_t posted_ = 0;  // Until recycled.
  std::vector<Slot*> own_slots_;
};

}  // namespace msgr::rdma
