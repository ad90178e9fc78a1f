#pragma once

#include "msg/async/rdma/bulk/BulkSender.h"
#include "msg/async/rdma/stream/OfferedMemory.h"

namespace msgr::rdma {

/// Turns the outgoing stream into messages. It queues nothing: what cannot be posted now stays
/// with the user.
class Outbound {
 public:
  Outbound(DeviceContext& context, SendQueue& queue, FlowControl& flow, OfferedMemory& offered)
      : context_(context), queue_(queue), flow_(flow), offered_(offered) {}

  /// `bulk` is null unless the terms allow bulk queue pairs. Then large buffers are offered.
  void configure(const Terms& terms, bool can_gather, BulkSender* bulk);

  void send(BufferList& bytes);
  /// Whether send() left bytes behind and could now take some. It is true once each time.
  bool take_writable();
  /// Whether take_writable() has returned true since the last send().
  bool expects_bytes() const { return expects_bytes_; }

  void shutdown() { end_ = is_shut_down() ? end_ : End::due; }
  bool is_shut_down() const { return end_ != End::not_due; }
  /// The `end` message has reached the peer.
  void on_end_arrived() { end_ = end_ == End::sent ? End::arrived : end_; }
  bool has_end_arrived() const { return end_ == End::arrived; }

  /// Returns false if it must be tried again.
  bool send_open();
  /// Sends the end of the stream and feedback, if they are due.
  void send_pending();

 private:
  enum class End { not_due, due, sent, arrived };

  /// The bytes that the next message carries itself.
  struct Prefix {
    size_t size = 0;
    const Buffer* large = nullptr;     // The piece that follows them, if it is worth offering.
    const Buffer* pinnable = nullptr;  // A piece among them that can be sent with no copy.
    size_t pinnable_offset = 0;
  };

  bool has_room_for_step() const;
  Prefix measure(const BufferList& bytes, size_t most) const;
  bool send_step(BufferList& bytes);
  void post_step(BufferList& bytes, const Prefix& prefix, const PullOffer& offer);
  bool send_empty(Header::Kind kind, size_t size, SendQueue::Purpose purpose);

  DeviceContext& context_;
  SendQueue& queue_;
  FlowControl& flow_;
  OfferedMemory& offered_;
  BulkSender* bulk_ = nullptr;
  size_t payload_bytes_ = 0;
  size_t open_bytes_ = 0;
  size_t offer_threshold_bytes_ = SIZE_MAX;
  bool can_gather_ = false;
  size_t unofferable_bytes_ = 0;  // How many to send before an offer is tried again.
  bool blocked_ = false;
  bool expects_bytes_ = false;
  End end_ = End::not_due;
};

}  // namespace msgr::rdma
