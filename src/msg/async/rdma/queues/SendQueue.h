#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "msg/async/RemoteMemory.h"
#include "msg/async/rdma/queues/PathDeadline.h"
#include "msg/async/rdma/queues/QueuePair.h"

namespace msgr::rdma {

/// A READ or WRITE uses a smaller buffer through a copy, which costs less than a request for each.
inline constexpr size_t kMinDirectBytes = 2048;

/// Posts one queue pair's work requests in chains, asks for few completions, and holds each
/// request's memory until it is known to be done. All queue pairs of a device context share one
/// chain, so whoever adds requests must call flush() before any other code runs.
///
/// It fails with Errc::unreachable if its requests stop completing; see PathDeadline.
class SendQueue final : private SendBuffers::Requester {
 public:
  /// What a request is for, which retire() returns. All but `none` get a completion of their own.
  enum class Purpose : uint8_t { none, end, pull, invalidate, expose, transfer };

  /// `wake` is scheduled when a send buffer has come, and on failure.
  SendQueue(DeviceContext& context, QueuePair& pair, Deferred& wake)
      : context_(context),
        pair_(pair),
        wake_(wake),
        deadline_(context.settings().ack_timeout),
        timer_(context.worker().make_timer([this] { check_progress(); })) {}

  void start() {
    entries_.resize(pair_.depth());
    signals_every_chain_ = pair_.remote_access() == 0;  // The peer would refuse probe_path().
  }
  /// No request is accepted from now on.
  void stop();
  /// Stops, and ignores completions from now on: after a failed one, they prove nothing.
  void mark_broken();
  const Error& error() const { return error_; }

  size_t depth() const { return entries_.size(); }
  /// How many more requests fit.
  size_t room() const { return state_ == State::running ? depth() - (next_ - oldest_) : 0; }
  /// The most that one READ or WRITE moves.
  size_t max_transfer_bytes() const {
    return std::min(pair_.max_request_bytes(), size_t{1} << 20U);
  }

  // Memory for a request. If there is none, waits_for_slot() is true until `wake` runs.

  /// Makes sure that draft() can supply `size` bytes, which is at most a send buffer.
  bool reserve(size_t size) { return size <= pair_.inline_bytes() || reserve_slot(); }
  /// Where to write the bytes of the very next request, which are called the draft.
  std::byte* draft(size_t size, bool gathers = false);
  /// Pinned memory of up to `size` bytes, to copy through. If it has no Registration, it is one of
  /// the shared send buffers, so release it soon.
  std::optional<Pinned> bounce_buffer(size_t size);
  bool waits_for_slot() const { return waiting_; }
  void return_spare_slot();

  /// `opcode` is SEND, or RDMA WRITE to `remote`.
  void post_draft(ibv_wr_opcode opcode, size_t size, Purpose purpose, RemoteToken remote = {});
  /// Sends the draft with `inserted` in the middle of it, at `offset`.
  void send_gathered(size_t size, size_t offset, Pinned inserted);
  /// `opcode` is RDMA READ or WRITE.
  void transfer(ibv_wr_opcode opcode, Pinned local, RemoteToken remote, Purpose purpose);
  /// Whether every request has completed. If not, ask again after the next completion: from the
  /// first call on, every chain ends with a signalled request.
  bool await_empty();
  /// If false, ask again after the next completion.
  bool may_bind() { return !context_.device().repeats_binds() || await_empty(); }
  /// Whether await_empty() waits for a completion that only one more request will bring.
  bool needs_a_request() const { return signals_every_chain_ && unsignalled_ > 0; }
  void bind(ibv_mw* window, uint32_t key, const Pinned& memory, unsigned access, Purpose purpose);
  void invalidate(uint32_t key, Purpose purpose);
  void flush() {
    if (context_.chain().length > 0) {
      post_chain();
    }
  }

  /// A successful completion covers the unsignalled requests before it too.
  Purpose retire(uint64_t request_id);
  /// Once the queue pair is destroyed.
  void release_all();
  /// If it cannot be destroyed: moves the requests' buffers to `buffers`, and returns the bytes of
  /// the send buffers that the pool will never get back.
  size_t abandon(std::vector<Buffer>& buffers);

 private:
  enum class State { running, stopped, broken, abandoned };

  struct Entry {
    Slot* slot = nullptr;
    Buffer held{};
    Purpose purpose = Purpose::none;
    bool signalled = false;
  };

  bool reserve_slot();
  void on_slot(Slot* slot) override;
  Entry& entry(uint64_t number) { return entries_[number % entries_.size()]; }
  ibv_send_wr& begin(ibv_wr_opcode opcode, Purpose purpose);
  void finish(ibv_send_wr& request);
  void signal(ibv_send_wr& request);
  void post_chain();
  void fail(Error error);
  void check_progress();
  std::optional<uint64_t> bytes_before_next_completion();
  void probe_path();
  void release(Entry& entry);

  DeviceContext& context_;
  QueuePair& pair_;
  Deferred& wake_;
  PathDeadline deadline_;
  std::unique_ptr<Timer> timer_;
  bool timer_set_ = false;
  Error error_;
  State state_ = State::running;
  bool waiting_ = false;
  bool signals_every_chain_ = false;  // Only where it is needed, since it costs.
  Slot* spare_ = nullptr;
  std::vector<Entry> entries_;
  uint64_t oldest_ = 0;
  uint64_t next_ = 0;
  size_t unsignalled_ = 0;
  bool unsignalled_hold_memory_ = false;
};

}  // namespace msgr::rdma
