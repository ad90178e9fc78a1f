#pragma once

#include <optional>
#include <vector>

#include "msg/async/RemoteMemory.h"
#include "msg/async/rdma/stream/QueuePair.h"

namespace msgr::rdma {

/// Posts one queue pair's work requests in chains, asks for few completions, and holds each
/// request's memory until it is known to be done. Whoever adds requests calls flush() before any
/// other code runs, since the chain belongs to the device context.
class SendQueue final : private SendBuffers::Waiter {
 public:
  /// Who is told when a request completes. All but `none` are signalled.
  enum class Purpose : uint8_t { none, end, pull, withdraw, expose, transfer };

  /// `wake` is scheduled when a send buffer has come, and on failure.
  SendQueue(DeviceContext& device_context, QueuePair& pair, Deferred& wake)
      : device_context_(device_context), pair_(pair), wake_(wake) {}

  void start() { entries_.resize(pair_.depth()); }
  /// No request is accepted from now on.
  void stop();
  const Error& error() const { return error_; }

  size_t depth() const { return entries_.size(); }
  /// A request needs one.
  size_t room() const { return stopped_ ? 0 : depth() - (next_ - oldest_); }

  // Memory for a request. If there is none, waits_for_slot() is true until `wake` runs.

  /// Makes sure that draft() can supply `size` bytes, which is at most a send buffer.
  bool reserve(size_t size) { return size <= pair_.inline_bytes() || reserve_slot(); }
  bool reserve_slot();
  /// Where to write the bytes of the very next request.
  std::byte* draft(size_t size, bool gathers = false);
  /// Up to `size` bytes, to copy through. Unless they have a Registration, do not keep them.
  std::optional<Pinned> bounce_buffer(size_t size);
  bool waits_for_slot() const { return waiting_; }
  void return_spare_slot();

  /// Sends the draft.
  void send(size_t size, Purpose purpose);
  /// Sends the draft with `inserted` in the middle of it, at `offset`.
  void send(size_t size, size_t offset, Pinned inserted);
  void write_draft(size_t size, RemoteToken remote, Purpose purpose);
  /// `opcode` is RDMA READ or WRITE.
  void transfer(ibv_wr_opcode opcode, Pinned local, RemoteToken remote, Purpose purpose);
  /// If false, ask again after the next completion.
  bool may_bind();
  /// Whether a bind waits for a completion that only one more request will bring.
  bool needs_a_request() const { return binds_need_empty_queue_ && unsignalled_ > 0; }
  void bind(ibv_mw* window, uint32_t key, const Pinned& memory, unsigned access, Purpose purpose);
  void invalidate(uint32_t key, Purpose purpose);
  void flush() {
    if (device_context_.chain().length > 0) {
      post_chain();
    }
  }

  /// A successful completion covers the unsignalled requests before it too.
  Purpose retire(uint64_t request_id);
  /// Once the queue pair is destroyed.
  void release_all();
  /// If it cannot be: returns the buffers, and the bytes of the slots that are lost to the pool.
  size_t abandon(std::vector<Buffer>& buffers);

 private:
  struct Entry {
    Slot* slot = nullptr;
    Buffer held{};
    Purpose purpose = Purpose::none;
  };

  void on_slot(Slot* slot) override;
  Entry& entry(uint64_t number) { return entries_[number % entries_.size()]; }
  ibv_send_wr& begin(ibv_wr_opcode opcode, Purpose purpose);
  void use_draft(ibv_send_wr& request, size_t size);
  void finish(ibv_send_wr& request);
  void post_chain();
  void release(Entry& entry);

  DeviceContext& device_context_;
  QueuePair& pair_;
  Deferred& wake_;
  Error error_;
  bool stopped_ = false;
  bool abandoned_ = false;
  bool waiting_ = false;
  bool binds_need_empty_queue_ = false;  // From the first bind on, so others do not pay for it.
  Slot* spare_ = nullptr;
  std::vector<Entry> entries_;
  uint64_t oldest_ = 0;
  uint64_t next_ = 0;
  size_t unsignalled_ = 0;
  bool unsignalled_hold_memory_ = false;
};

}  // namespace msgr::rdma
