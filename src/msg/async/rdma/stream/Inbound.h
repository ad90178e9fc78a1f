#pragma once

#include <vector>

#include "msg/async/rdma/stream/Delivery.h"
#include "msg/async/rdma/stream/SendQueue.h"
#include "msg/async/rdma/wire/FlowControl.h"

namespace msgr::rdma {

/// Turns the peer's steps back into a stream. Bytes that must wait are copied, so a stalled reader
/// holds no receive buffer. An offer is pulled only while the user is receiving: straight into its
/// destination if that can be pinned, and otherwise through a buffer of the stack's.
class Inbound {
 public:
  Inbound(DeviceContext& device_context, SendQueue& queue, FlowControl& flow, Delivery& delivery)
      : device_context_(device_context), queue_(queue), flow_(flow), delivery_(delivery) {}

  void configure(size_t max_read_bytes);

  /// The next step. `offer` may be empty.
  void accept(Bytes bytes, const Offer& offer);
  void accept_end() { end_received_ = true; }
  bool has_received_end() const { return end_received_; }

  void on_wish() { wished_ = true; }
  /// Asks for staged bytes, if the peer wishes it and the user is still reading.
  void answer_wish();

  /// Delivers and pulls what it can.
  void advance() {
    if (!steps_.empty()) {
      deliver_waiting();
      start_pulls();
    }
  }
  void on_pulled();

  /// Whether the whole stream has been delivered.
  bool is_at_end() const { return end_received_ && steps_.empty(); }
  /// Whether it can be, without the queue pair.
  bool has_whole_stream() const;
  /// Once the queue pair is destroyed.
  void drop_unfinished_pulls() { pulls_.resize(pulled_); }

 private:
  struct Step {
    Buffer bytes;
    Offer unrequested;
    size_t undelivered;  // Of the offer.
    bool is_offer;
  };
  struct Pull {
    size_t size = 0;
    Buffer bounce{};  // Empty if the bytes go straight to the destination.
  };

  void deliver_waiting();
  size_t deliver_pull();
  void start_pulls();
  bool start_pull(Offer& offer);
  Buffer hold(Bytes bytes);

  DeviceContext& device_context_;
  SendQueue& queue_;
  FlowControl& flow_;
  Delivery& delivery_;
  size_t max_read_bytes_ = 0;
  std::vector<Step> steps_;  // At most kMaxOpenSteps.
  std::vector<Pull> pulls_;
  size_t pulled_ = 0;  // The first so many have completed.
  size_t pulling_bytes_ = 0;
  size_t open_offers_ = 0;
  bool finished_offer_ = false;
  bool wished_ = false;
  bool end_received_ = false;
};

}  // namespace msgr::rdma
