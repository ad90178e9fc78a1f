#pragma once

#include <vector>

#include "msg/async/rdma/bulk/BulkAcceptor.h"
#include "msg/async/rdma/bulk/Placement.h"

namespace msgr::rdma {

/// Turns the peer's steps, and the bulk data that they announce, into a stream. It posts memory
/// for bulk data only while the user is receiving. Other bytes that must wait are copied, so a
/// stalled reader holds no receive buffer.
class BulkReceiver {
 public:
  BulkReceiver(const BulkParent& parent, ControlChannel& control, SocketDelivery& delivery)
      : context_(*parent.context),
        control_(control),
        delivery_(delivery),
        acceptor_(parent, control),
        placement_(context_, delivery) {}

  BulkAcceptor& acceptor() { return acceptor_; }
  Placement& placement() { return placement_; }

  void on_bytes(Bytes bytes);
  /// Returns false if the peer has broken the rules.
  [[nodiscard]] bool on_pieces(Bytes body);

  /// Delivers what it can, and then posts receives.
  void advance() {
    if (!parts_.empty()) {
      deliver_waiting();
      post_receives();
    }
  }
  void send_notices();
  /// Closes the queue pair. What has arrived can still be delivered, if that is all.
  void stop();

  /// Whether bulk data has been announced that has not arrived.
  bool awaits_peer() const { return missing_bytes_ > 0; }
  bool has_delivered_all() const { return parts_.empty(); }

 private:
  /// Undelivered bytes of the stream: some that are at hand, or else a piece.
  struct Part {
    BufferList bytes{};
    size_t piece_bytes = 0;
    bool ends_step = false;
    bool is_awaited = false;  // The step holds room in the peer's window.
  };
  struct Unposted {
    uint64_t offset;
    size_t size;
  };
  struct Receive {
    Buffer memory;
    size_t charged_bytes;
  };

  void count_arrivals();
  void deliver_waiting();
  size_t deliver(Bytes bytes);
  size_t deliver_receive();
  void post_receives();

  DeviceContext& context_;
  ControlChannel& control_;
  SocketDelivery& delivery_;
  BulkAcceptor acceptor_;
  Placement placement_;

  uint64_t announced_bytes_ = 0;  // The length of the stream so far.
  boost::container::deque<Part> parts_;
  boost::container::deque<Unposted> unposted_;
  boost::container::deque<Receive> receives_;
  size_t arrived_ = 0;  // How many of those, from the front, are filled.
  size_t missing_bytes_ = 0;
  std::vector<uint32_t> unreported_;  // The sizes of receives that the peer does not know of.
};

}  // namespace msgr::rdma
