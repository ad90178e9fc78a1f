#pragma once

#include <optional>

#include "msg/async/rdma/bulk/BulkQueuePair.h"
#include "msg/async/rdma/bulk/ControlChannel.h"

namespace msgr::rdma {

/// Opens the queue pair for a connection's outgoing bulk data when there is some, and closes it
/// when there has been none for a while. So idle connections, and those that carry only small
/// messages, cost the card one queue pair.
class BulkDialler {
 public:
  BulkDialler(const BulkParent& parent, ControlChannel& control)
      : parent_(parent), control_(control) {}

  /// False from a failure until it is open again. Bulk data then goes by plain SENDs, so only the
  /// first of a series of slow failures holds the stream up.
  bool is_usable() const { return !has_failed_; }
  /// Null unless it is open.
  BulkQueuePair* pair() const { return phase_ == Phase::open ? pair_.get() : nullptr; }
  /// As pair(), for a caller that has bulk data. If null, it will be opened or become unusable.
  BulkQueuePair* use();
  /// For a caller that has bulk data while it is not usable.
  void retry() {
    if (resting_ticks_ == 0) {
      use();
    }
  }

  /// Returns false if the peer has broken the rules.
  [[nodiscard]] bool on_answer(Bytes record);
  void on_peer_crowded() { peer_is_crowded_ = true; }
  /// Not from within a completion. `busy`: the peer has yet to confirm bulk data.
  void service(bool busy);
  void send_notices();
  void tick(bool busy);
  void stop();

 private:
  enum class Phase {
    closed,
    wanted,
    request_due,
    awaiting_answer,
    answered,
    connecting,
    open,
    close_due
  };

  void create();
  void connect();
  void give_up(const Error& reason, Phase next);
  bool has_idled_enough() const;

  const BulkParent& parent_;
  ControlChannel& control_;
  Phase phase_ = Phase::closed;
  BulkQueuePairPtr pair_;
  Record answer_;
  unsigned ticks_ = 0;  // Spent connecting, or open and unused.
  unsigned resting_ticks_ = 0;
  bool has_failed_ = false;  // Since it was last open.
  bool peer_is_crowded_ = false;
};

}  // namespace msgr::rdma
