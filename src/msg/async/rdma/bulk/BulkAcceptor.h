#pragma once

#include "msg/async/rdma/bulk/BulkQueuePair.h"
#include "msg/async/rdma/bulk/ControlChannel.h"

namespace msgr::rdma {

/// Keeps the queue pair for a connection's incoming bulk data, from the peer's request until the
/// peer closes it.
class BulkAcceptor {
 public:
  BulkAcceptor(const BulkParent& parent, ControlChannel& control)
      : parent_(parent), control_(control) {}

  /// Null unless it is open.
  BulkQueuePair* pair() const { return phase_ == Phase::open ? pair_.get() : nullptr; }

  // These return false if the peer has broken the rules.
  [[nodiscard]] bool on_request(Bytes record);
  [[nodiscard]] bool on_close();

  /// Not from within a completion.
  void service() {
    if (phase_ == Phase::requested) {
      answer_ = encode_record(accept());
      phase_ = Phase::answer_due;
    }
  }
  void send_notices() {
    if (phase_ == Phase::answer_due &&
        control_.try_send(Header::Kind::bulk_answer, answer_.bytes())) {
      answer_ = {};
      phase_ = pair_ ? Phase::open : Phase::closed;
    }
  }
  /// Only the peer can close the queue pair, so this tells it once if room is short here.
  void tick();
  void stop() {
    pair_.reset();
    phase_ = Phase::closed;
  }

 private:
  enum class Phase { closed, requested, answer_due, open };

  Record accept();

  const BulkParent& parent_;
  ControlChannel& control_;
  Phase phase_ = Phase::closed;
  bool said_crowded_ = false;
  QueuePairHello request_;
  Buffer answer_;
  BulkQueuePairPtr pair_;
};

}  // namespace msgr::rdma
