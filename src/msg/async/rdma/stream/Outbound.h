#pragma once

#include "msg/async/rdma/stream/Offers.h"

namespace msgr::rdma {

/// Turns the outgoing stream into messages. It queues nothing: what cannot be posted now stays
/// with the user.
class Outbound {
 public:
  Outbound(DeviceContext& device_context, SendQueue& queue, FlowControl& flow, Offers& offers)
      : device_context_(device_context), queue_(queue), flow_(flow), offers_(offers) {}

  void configure(const Terms& terms, bool can_gather);

  void send(BufferList& bytes);
  /// Whether send() left bytes behind and could now take some. It is true once each time.
  bool take_writable();
  /// Whether the user has been told so, and has yet to call send().
  bool expects_bytes() const { return expects_bytes_; }

  void shutdown() { ending_ = true; }
  bool is_shut_down() const { return ending_; }

  /// Returns false if it must be tried again.
  bool send_open();
  /// The end of the stream, and feedback, as far as they are due.
  void send_pending();

 private:
  /// The bytes that the next message carries itself.
  struct Prefix {
    size_t size = 0;
    const Buffer* large = nullptr;  // The piece that follows them, if it is worth offering.
    const Buffer* pinnable = nullptr;
    size_t pinnable_offset = 0;
  };

  bool has_room_for_step() const;
  Prefix measure(const BufferList& bytes) const;
  bool send_step(BufferList& bytes);
  void post_step(BufferList& bytes, const Prefix& prefix, const Offer& offer);
  bool send_empty(Header::Kind kind, size_t size, SendQueue::Purpose purpose);

  DeviceContext& device_context_;
  SendQueue& queue_;
  FlowControl& flow_;
  Offers& offers_;
  size_t payload_bytes_ = 0;
  size_t open_bytes_ = 0;
  size_t offer_threshold_bytes_ = SIZE_MAX;
  bool can_gather_ = false;
  size_t unofferable_bytes_ = 0;  // So many are sent before an offer is tried again.
  bool blocked_ = false;
  bool expects_bytes_ = false;
  bool ending_ = false;
  bool ended_ = false;
};

}  // namespace msgr::rdma
