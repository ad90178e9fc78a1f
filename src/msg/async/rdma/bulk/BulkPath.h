#pragma once

#include "msg/async/rdma/bulk/BulkReceiver.h"
#include "msg/async/rdma/bulk/BulkSender.h"

namespace msgr::rdma {

/// Both directions of a connection's bulk data, as its endpoint sees them.
class BulkPath {
 public:
  BulkPath(BulkParent parent, SendQueue& queue, FlowControl& flow, SocketDelivery& delivery,
           const Terms& terms)
      : parent_(std::move(parent)),
        control_(queue, flow),
        sender_(parent_, control_, terms.message_bytes - sizeof(Header)),
        receiver_(parent_, control_, delivery) {}

  BulkSender& sender() { return sender_; }
  BulkReceiver& receiver() { return receiver_; }

  /// For the kinds of message that only the bulk path has. Returns false if the peer has broken
  /// the rules.
  [[nodiscard]] bool on_message(Header::Kind kind, Bytes body) {
    switch (kind) {
      case Header::Kind::pieces:
        return receiver_.on_pieces(body);
      case Header::Kind::bulk_request:
        return receiver_.acceptor().on_request(body);
      case Header::Kind::bulk_answer:
        return sender_.dialler().on_answer(body);
      case Header::Kind::bulk_ready:
        return sender_.on_ready(body);
      case Header::Kind::bulk_close:
        return !receiver_.awaits_peer() && receiver_.acceptor().on_close();
      default:
        return false;
    }
  }

  /// Opens and closes queue pairs. Not from within a completion.
  void service() {
    sender_.dialler().service(sender_.is_busy());
    receiver_.acceptor().service();
  }
  void advance() {
    sender_.advance();
    receiver_.advance();
  }
  void tick() {
    sender_.tick();
    receiver_.acceptor().tick();
  }
  /// The peer's sending waits on these, so they go before steps of our own.
  void send_notices() {
    receiver_.send_notices();
    sender_.dialler().send_notices();
  }

  /// A queue pair that has failed while the stream needs it, or null. One that is idle may fail
  /// just because the peer is closing it.
  const BulkQueuePair* failed_pair() {
    const BulkQueuePair* in = receiver_.awaits_peer() ? receiver_.acceptor().pair() : nullptr;
    const BulkQueuePair* out = sender_.is_busy() ? sender_.dialler().pair() : nullptr;
    if (in != nullptr && in->error()) {
      return in;
    }
    return out != nullptr && out->error() ? out : nullptr;
  }

 private:
  const BulkParent parent_;
  ControlChannel control_;
  BulkSender sender_;
  BulkReceiver receiver_;
};

}  // namespace msgr::rdma
