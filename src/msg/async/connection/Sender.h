#pragma once

#include "msg/async/connection/Status.h"
#include "msg/async/dispatch/SendAccount.h"
#include "msg/async/link/Link.h"
#include "msg/async/protocol/OutgoingQueue.h"

namespace msgr {

inline SendAccount::Charge charge_of(const Message& message, uint64_t cost) {
  return {cost, message.priority >= kPriorityHighest ? cost : 0};
}
inline SendAccount::Charge charge_of(const Message& message) {
  return charge_of(message, queue_cost(message));
}

/// A connection's outgoing messages: their frames and their outcomes. It gives back the room that
/// each took in `account`. It belongs to the connection's worker.
class Sender {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    /// Some messages have had their outcomes, and have given their room back.
    /// `by_peer` is false if they were discarded, which says nothing of the peer's progress.
    virtual void on_messages_settled(bool by_peer) = 0;
    /// A message with this tag has ended as not sent.
    virtual void on_unsent(uint64_t tag) = 0;
  };

  Sender(Owner& owner, Status& status, SendAccount& account)
      : owner_(owner), status_(status), account_(account) {}

  /// Returns whether next_expiry() has come nearer.
  [[gnu::always_inline]] bool push(MessagePtr&& message) {
    if (timed_ == nullptr && (status_.slot().send_sampler.due() || timed_since_ == TimePoint())) {
      start_timing(*message);
    }
    return queue_.push(std::move(message));
  }
  bool has_unsent() const { return queue_.has_unsent(); }
  bool is_writing() const { return queue_.is_writing(); }
  bool empty() const { return queue_.empty(); }

  /// No message that waits expires before this.
  TimePoint next_expiry() const { return queue_.next_expiry(); }
  bool may_expire() const { return next_expiry() != TimePoint::max(); }
  // These two call nobody. They set messages aside for report_dropped(), and return whether there
  // was any.
  bool drop_expired(TimePoint now) {
    return now >= next_expiry() && drop(queue_.take_expired(now));
  }
  bool withdraw(uint64_t tag) { return drop(queue_.withdraw(tag)); }
  bool has_dropped() const { return !dropped_.empty(); }

  /// Encodes messages while the link has room. Each acknowledges up to `ack_seq`.
  void fill(Link& link, uint64_t ack_seq);
  /// For the loopback connection: the next message, with its outcome reported.
  MessagePtr take_local();

  // These report outcomes, so they call the application.
  void on_written(uint64_t offset, bool lossy) {
    settle(queue_.on_written(offset, lossy), Outcome::sent);
  }
  void on_ack(uint64_t seq) { settle(queue_.on_ack(seq), Outcome::acknowledged); }
  void discard(MessagePtr message);
  void report_dropped() { settle_discarded(std::move(dropped_)); }
  /// Return whether there was any, apart from those that had expired or been withdrawn.
  bool discard_tied() { return discard_with_dropped(queue_.take_tied()); }
  bool discard_all() { return discard_with_dropped(queue_.take_all()); }

  void requeue() { queue_.requeue(); }

 private:
  void start_timing(const Message& message);
  void end_timing(bool arrived);
  bool drop(MessageQueue messages);
  bool discard_with_dropped(MessageQueue messages);
  void settle(MessageQueue messages, Outcome outcome);
  void settle_discarded(MessageQueue messages);

  Owner& owner_;
  Status& status_;
  SendAccount& account_;
  protocol::OutgoingQueue queue_;
  MessageQueue dropped_;
  const Message* timed_ = nullptr;  // One of the queue's at a time.
  TimePoint timed_since_;
};

}  // namespace msgr
