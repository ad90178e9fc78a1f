#pragma once

#include <vector>

#include "msg/async/rdma/queues/SendQueue.h"
#include "msg/async/rdma/wire/FlowControl.h"

namespace msgr::rdma {

/// The memory that a sender has offered for the peer to pull. Each offer is a memory window over
/// exactly the bytes offered, which is invalidated before they are released. Bytes that cannot be
/// pinned are first *staged*: copied to pinned memory, and only while the peer is reading.
class OfferedMemory {
 public:
  enum class Outcome {
    made,
    wait,          ///< Until is_waiting() turns false.
    send_instead,  ///< There is no window or no pinned memory.
  };

  OfferedMemory(DeviceContext& context, SendQueue& queue, FlowControl& flow)
      : context_(context), queue_(queue), flow_(flow) {}

  /// Offers the front of `piece`, or a copy of it, in the step that is sent next. It takes one
  /// place in the send queue.
  Outcome offer_front(const Buffer& piece, PullOffer& offer);
  bool is_waiting() const { return waiting_ || (waiting_to_bind_ && !queue_.may_bind()); }
  /// Whether the peer has yet to finish with some offer.
  bool awaits_peer() const { return invalidating_ < offers_.size(); }

  void on_staging_permit();
  /// Invalidates the windows that the peer has finished with.
  void advance() {
    if (awaits_peer()) {
      invalidate_finished();
    }
  }
  void on_invalidated();

  /// Idle windows are in the pool of the device context, which trims it.
  void free_idle_windows() {}
  /// Only once the queue pair is stopped. Moves the offered memory to `buffers`.
  void free_all_windows(std::vector<Buffer>& buffers);

 private:
  struct Offered {
    Buffer memory;
    Owned<ibv_mw> window;
    uint32_t key;
    uint64_t step;
    bool staged;
  };

  bool may_stage(size_t size);
  Owned<ibv_mw> find_window();
  void invalidate_finished();

  DeviceContext& context_;
  SendQueue& queue_;
  FlowControl& flow_;
  std::vector<Offered> offers_;
  size_t invalidating_ = 0;  // How many of offers_, from the front, are being invalidated.
  size_t offered_bytes_ = 0;
  size_t staged_bytes_ = 0;
  size_t permitted_bytes_ = 0;  // What may be staged without another permit.
  bool staging_requested_ = false;
  bool waiting_ = false;
  bool waiting_to_bind_ = false;
};

}  // namespace msgr::rdma
