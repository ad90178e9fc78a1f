#pragma once

#include "msg/async/Link.h"
#include "msg/async/protocol/SendQueue.h"

namespace msgr {

class AsyncConnection;

/// A connection's outgoing messages: their limits, their frames and their outcomes. It belongs to
/// the connection's worker, apart from reserve(), unreserve() and bytes().
class Sender {
 public:
  Sender(AsyncConnection& connection, Core& core)
      : connection_(connection), core_(core), limit_(core.settings.send_queue_bytes) {}

  /// Takes room for a message. After a failure, take_room_news() reports when there is some.
  Error reserve(uint64_t cost) {
    if (!limit_.try_take(cost)) {
      return refuse(cost, false);
    }
    return core_.send_budget.try_take(cost) ? Error() : refuse(cost, true);
  }
  void unreserve(uint64_t cost);
  uint64_t bytes() const { return limit_.bytes(); }

  bool awaits_room() const { return wanted_bytes_.load() != 0; }
  /// True once after a refusal, when the message would fit. Until then `waiter` is woken whenever
  /// other connections have made room.
  bool take_room_news(const std::weak_ptr<Waiter>& waiter);

  void push(MessagePtr message) {
    if (timed_ == nullptr && untimed_++ >= gap_) {
      start_timing(*message);
    }
    queue_.push(std::move(message));
  }
  bool has_unsent() const { return queue_.has_unsent(); }
  bool is_writing() const { return queue_.is_writing(); }
  bool empty() const { return queue_.empty(); }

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
  /// Return whether there was any.
  bool discard_tied() { return settle(queue_.take_tied(), Outcome::unknown); }
  bool discard_all() { return settle(queue_.take_all(), Outcome::unknown); }

  void requeue() { queue_.requeue(); }

 private:
  Error refuse(uint64_t cost, bool by_messenger);
  void start_timing(const Message& message);
  void end_timing(bool arrived);
  bool settle(MessageQueue messages, Outcome if_written);

  AsyncConnection& connection_;
  Core& core_;
  ByteLimit limit_;
  std::atomic<uint64_t> wanted_bytes_ = 0;
  protocol::SendQueue queue_;
  const Message* timed_ = nullptr;  // One of the queue's at a time.
  TimePoint timed_since_;
  unsigned untimed_ = 0;
  unsigned gap_ = 0;  // So many messages go untimed before the next.
};

}  // namespace msgr
