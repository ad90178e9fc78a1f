#pragma once

#include <vector>

#include "msg/async/SocketDelivery.h"
#include "msg/async/rdma/queues/SendQueue.h"
#include "msg/async/rdma/wire/FlowControl.h"

namespace msgr::rdma {

/// Turns the peer's messages into a stream. Bytes that must wait are copied, so a stalled reader
/// holds no receive buffer. An offer is pulled only while the user is receiving: straight into its
/// destination if that can be pinned, and otherwise through a buffer of the stack's.
class Inbound {
 public:
  Inbound(DeviceContext& context, SendQueue& queue, FlowControl& flow, SocketDelivery& delivery)
      : context_(context), queue_(queue), flow_(flow), delivery_(delivery) {}

  /// The next step. `offer` may be empty.
  void accept(Bytes bytes, const PullOffer& offer);
  void accept_end() { end_received_ = true; }
  bool has_received_end() const { return end_received_; }

  void on_staging_request() { staging_requested_ = true; }
  /// Permits the peer to stage bytes, if it has asked to and the user is still reading.
  void answer_staging_request();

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
  /// Whether the whole stream has arrived, so that delivering it needs no queue pair.
  bool has_whole_stream() const;
  /// Once the queue pair is destroyed.
  void drop_unfinished_pulls() { pulls_.resize(pulled_); }

 private:
  struct Step {
    Buffer bytes;
    PullOffer unrequested;  // The part of the offer for which no READ is posted yet.
    size_t undelivered;     // The bytes of the offer that the user has yet to get.
    bool is_offer;
  };
  struct Pull {
    size_t size = 0;
    Buffer bounce{};  // Empty if the bytes go straight to the destination.
  };

  void deliver_waiting();
  size_t deliver(Bytes bytes);
  size_t deliver_pull();
  void start_pulls();
  bool start_pull(PullOffer& offer);
  Buffer copy(Bytes bytes);

  DeviceContext& context_;
  SendQueue& queue_;
  FlowControl& flow_;
  SocketDelivery& delivery_;
  std::vector<Step> steps_;  // At most kMaxOpenSteps.
  std::vector<Pull> pulls_;
  size_t pulled_ = 0;  // How many of pulls_, from the front, have completed.
  size_t pulling_bytes_ = 0;
  size_t open_offers_ = 0;
  bool finished_offer_ = false;
  bool staging_requested_ = false;
  bool end_received_ = false;
};

}  // namespace msgr::rdma
