#pragma once

#include <vector>

#include "msg/async/rdma/stream/SendQueue.h"
#include "msg/async/rdma/wire/FlowControl.h"

namespace msgr::rdma {

/// The sender's side of a pull. Each offer is a memory window over exactly the bytes offered,
/// which is invalidated before they are released.
class Offers {
 public:
  enum class Outcome {
    made,
    wait,          ///< Until is_waiting() turns false.
    send_instead,  ///< There is no window or no pinned memory.
  };

  Offers(DeviceContext& device_context, SendQueue& queue, FlowControl& flow)
      : device_context_(device_context), queue_(queue), flow_(flow) {}

  /// Offers the front of `piece`, or a copy of it, in the step that is sent next. It takes one
  /// place in the send queue.
  Outcome make(const Buffer& piece, Offer& offer);
  bool is_waiting() const { return waiting_ || (waiting_to_bind_ && !queue_.may_bind()); }
  /// Whether the peer has yet to finish with some.
  bool are_open() const { return withdrawing_ < offered_.size(); }

  void on_ask();
  /// Invalidates the windows that the peer has finished with.
  void advance() {
    if (are_open()) {
      withdraw_finished();
    }
  }
  void on_withdrawn();

  void free_idle_windows() { idle_windows_.clear(); }
  /// Only once the queue pair is stopped.
  void free_all_windows();
  /// Gives up all the memory, once the queue pair is destroyed.
  void surrender(std::vector<Buffer>& buffers);

 private:
  struct Offered {
    Buffer memory;
    Owned<ibv_mw> window;
    uint32_t key;
    uint64_t step;
    bool staged;
  };

  bool may_stage(size_t size);
  bool find_window();
  void withdraw_finished();

  DeviceContext& device_context_;
  SendQueue& queue_;
  FlowControl& flow_;
  std::vector<Offered> offered_;
  std::vector<Owned<ibv_mw>> idle_windows_;
  size_t withdrawing_ = 0;  // The first so many.
  size_t offered_bytes_ = 0;
  size_t staged_bytes_ = 0;
  size_t asked_bytes_ = 0;  // What may be staged before the peer has to ask again.
  bool wished_ = false;
  bool waiting_ = false;
  bool waiting_to_bind_ = false;
};

}  // namespace msgr::rdma
